//! Why a query failed, in words for the person who wrote it.

use std::fmt::Display;
use std::time::Duration;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::Location;
use tokio::task::JoinError;

use super::attributes::value_type;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}{}", place.map(|at| format!(" (line {}, column {})", at.line, at.column)).unwrap_or_default())]
pub struct QueryError {
    pub kind: ErrorKind,
    pub message: String,
    pub place: Option<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The statement or its parameters are at fault.
    Invalid,
    /// The statement would change something.
    ReadOnly,
    /// No named query has that name.
    NotFound,
    TimeLimit,
    MemoryLimit,
    /// The tables cannot be read right now.
    Unavailable,
    Internal,
}

/// A position in the statement, in characters from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub line: u64,
    pub column: u64,
}

impl QueryError {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: format!("{message:#}"), place: None }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(super) fn at(self, Location { line, column }: Location) -> Self {
        Self { place: (line > 0).then_some(Place { line, column }), ..self }
    }

    pub(super) fn timed_out(limit: Duration) -> Self {
        let limit = humantime::format_duration(limit);
        Self::new(ErrorKind::TimeLimit, format!("the query took longer than query.time_limit ({limit})"))
    }
}

impl From<ParserError> for QueryError {
    fn from(error: ParserError) -> Self {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
            return Self::invalid("the statement is nested too deeply");
        };
        // The parser gives its position only as the end of its message.
        let located = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some(Self::invalid(message).at(Location::new(line.parse().ok()?, column.parse().ok()?)))
        });
        located.unwrap_or_else(|| Self::invalid(message))
    }
}

impl From<DataFusionError> for QueryError {
    fn from(error: DataFusionError) -> Self {
        let root = error.find_root();
        let plain = match root {
            DataFusionError::SQL(cause, _) => return (**cause).clone().into(),
            DataFusionError::ResourcesExhausted(cause) => Self::new(
                ErrorKind::MemoryLimit,
                format!("the query needs more than query.memory_limit and query.spill_limit allow: {cause}"),
            ),
            DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) | DataFusionError::ParquetError(_) => {
                Self::new(ErrorKind::Unavailable, root)
            }
            DataFusionError::ExecutionJoin(_) | DataFusionError::External(_) => Self::new(ErrorKind::Internal, root),
            _ => {
                Self::invalid(root.message().replace(&value_type().to_string(), "attribute (cast it, as with ::text)"))
            }
        };
        match error.diagnostic().and_then(|diagnostic| diagnostic.span) {
            Some(span) => plain.at(Location::new(span.start.line, span.start.column)),
            None => plain,
        }
    }
}

impl From<ArrowError> for QueryError {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<JoinError> for QueryError {
    fn from(error: JoinError) -> Self {
        Self::new(ErrorKind::Internal, format!("the query ended unexpectedly: {error}"))
    }
}
