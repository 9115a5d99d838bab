//! What one connection has prepared and started, and how each message changes that.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::sql::sqlparser::tokenizer::Token;
use datafusion_postgres::pgwire::api::Type;
use datafusion_postgres::pgwire::api::portal::Format;
use datafusion_postgres::pgwire::error::{PgWireError, PgWireResult};
use datafusion_postgres::pgwire::messages::data::{DataRow, NoData, ParameterDescription};
use datafusion_postgres::pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Parse, ParseComplete, PortalSuspended, TARGET_TYPE_BYTE_STATEMENT as STATEMENT,
};
use datafusion_postgres::pgwire::messages::response::{CommandComplete, EmptyQueryResponse, TransactionStatus};
use datafusion_postgres::pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Message};
use futures::stream::BoxStream;
use futures::{SinkExt, StreamExt, TryStreamExt, stream};

use super::columns::{self, Columns};
use super::settings::{Command, Settings};
use super::{Socket, SqlState};
use crate::query::{ErrorKind, Literals, Queries, QueryError, statement};

const MAX_PREPARED: usize = 1_000;
const MAX_PORTALS: usize = 32;

/// The unnamed statement and portal have `None`.
type Name = Option<String>;

pub struct Session {
    queries: Queries,
    settings: Settings,
    in_transaction: bool,
    prepared: HashMap<Name, Prepared>,
    portals: HashMap<Name, Portal>,
}

#[derive(Clone)]
struct Prepared {
    source: Source,
    command: Command,
    parameter_types: Vec<Option<Type>>,
    /// The columns that the client was told before it bound any value. Its results keep to them.
    promised: Option<SchemaRef>,
}

/// A statement, as a part of the text that the client sent.
#[derive(Clone)]
struct Source {
    sql: Arc<str>,
    characters_before: usize,
}

enum Portal {
    Rows(Columns, BoxStream<'static, PgWireResult<DataRow>>),
    Command(Command),
}

impl Session {
    pub fn new(queries: Queries) -> Self {
        let (prepared, portals) = Default::default();
        Self { queries, settings: Settings::default(), in_transaction: false, prepared, portals }
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        self.settings.statement_timeout()
    }

    /// Stops their queries.
    pub fn close_portals(&mut self) {
        self.portals.clear();
    }

    pub fn end_exchange(&mut self) -> TransactionStatus {
        if self.in_transaction {
            return TransactionStatus::Transaction;
        }
        self.close_portals();
        TransactionStatus::Idle
    }

    pub async fn handle(&mut self, message: Message, socket: &mut Socket) -> PgWireResult<()> {
        let reply = match message {
            Message::Query(query) => return self.run_script(&query.query, socket).await,
            Message::Parse(parse) => self.parse(parse)?,
            Message::Bind(bind) => self.bind(bind).await?,
            Message::Describe(describe) if describe.target_type == STATEMENT => {
                self.describe_statement(&describe.name, socket).await?
            }
            Message::Describe(describe) => match self.portal(&describe.name)? {
                Portal::Rows(columns, _) => Reply::RowDescription(columns.description()),
                Portal::Command(_) => Reply::NoData(NoData::new()),
            },
            Message::Execute(execute) => self.execute(&execute.name, execute.max_rows, socket).await?,
            Message::Close(close) => {
                match close.target_type {
                    STATEMENT => drop(self.prepared.remove(&close.name)),
                    _ => drop(self.portals.remove(&close.name)),
                }
                Reply::CloseComplete(CloseComplete::new())
            }
            Message::Sync(_) | Message::Flush(_) => return Ok(()),
            _ => return Err(SqlState::ProtocolViolation.error("that message is not expected here")),
        };
        Ok(socket.feed(reply).await?)
    }

    async fn run_script(&mut self, script: &str, socket: &mut Socket) -> PgWireResult<()> {
        let whole = Source { sql: script.into(), characters_before: 0 };
        let parts = statement::split(script).map_err(|error| whole.blame(error))?;
        if parts.is_empty() {
            socket.feed(Reply::EmptyQueryResponse(EmptyQueryResponse::new())).await?;
        }
        for part in parts {
            let source = Source { sql: part.sql.into(), characters_before: script[..part.offset].chars().count() };
            let portal = self.start(&Prepared::new(source, &[])?, Literals::default(), &Format::UnifiedText).await?;
            if let Portal::Rows(columns, _) = &portal {
                socket.feed(Reply::RowDescription(columns.description())).await?;
            }
            self.portals.insert(None, portal);
            let completion = self.execute(&None, 0, socket).await?;
            socket.feed(completion).await?;
        }
        Ok(())
    }

    fn parse(&mut self, parse: Parse) -> PgWireResult<Reply> {
        if self.prepared.len() >= MAX_PREPARED && parse.name.is_some() {
            return Err(SqlState::OverLimit.error(format!("a connection may prepare {MAX_PREPARED} statements")));
        }
        let source = Source { sql: parse.query.into(), characters_before: 0 };
        self.prepared.insert(parse.name, Prepared::new(source, &parse.type_oids)?);
        Ok(Reply::ParseComplete(ParseComplete::new()))
    }

    async fn bind(&mut self, bind: Bind) -> PgWireResult<Reply> {
        self.portals.remove(&bind.portal_name);
        if self.portals.len() >= MAX_PORTALS {
            return Err(SqlState::OverLimit.error(format!("a connection may hold {MAX_PORTALS} open results")));
        }
        let prepared = self.prepared(&bind.statement_name)?;
        // Text already reads as a time or an interval where one is needed, and in more forms than the decoder knows.
        let needs_decoding = |suggested: &DataType| !suggested.is_temporal();
        let (values, format) = columns::decode(&bind, &self.parameter_types(&prepared, needs_decoding).await?)?;
        let literals =
            Literals::numbered(values.into_iter().map(Some)).map_err(|error| prepared.source.blame(error))?;
        let portal = self.start(&prepared, literals, &format).await?;
        self.portals.insert(bind.portal_name, portal);
        Ok(Reply::BindComplete(BindComplete::new()))
    }

    async fn start(&mut self, prepared: &Prepared, literals: Literals, format: &Format) -> PgWireResult<Portal> {
        let source = prepared.source.clone();
        let (schema, batches) = match &prepared.command {
            Command::Query => {
                let results =
                    self.queries.run_with(&source.sql, literals).await.map_err(|error| source.blame(error))?;
                (results.schema(), results.boxed())
            }
            Command::Show(name) => {
                let batch = self.show(name)?;
                (batch.schema(), stream::iter([Ok(batch)]).boxed())
            }
            command => return Ok(Portal::Command(command.clone())),
        };
        let columns = Columns::new(prepared.promised.as_ref().unwrap_or(&schema), format)?;
        let encoder = columns.clone();
        let rows = batches.map(move |batch| {
            batch.and_then(|batch| encoder.encode(&batch)).map(stream::iter).map_err(|error| source.blame(error))
        });
        Ok(Portal::Rows(columns, rows.try_flatten().boxed()))
    }

    /// Completes the types that the client gave with those that the statement suggests and `accept` takes.
    async fn parameter_types(
        &mut self,
        prepared: &Prepared,
        accept: fn(&DataType) -> bool,
    ) -> PgWireResult<Vec<Option<Type>>> {
        let mut types = prepared.parameter_types.clone();
        if types.contains(&None) {
            // Where planning needs a parameter's type it fails here, and text is as good a guess as any.
            let suggested =
                self.queries.parameter_types(&prepared.source.sql, prepared.typed_nulls()?).await.unwrap_or_default();
            for (open, number) in types.iter_mut().zip(1..) {
                let suggested = suggested.get(&format!("${number}")).filter(|suggested| accept(suggested));
                open.get_or_insert_with(|| columns::parameter_type(suggested));
            }
        }
        Ok(types)
    }

    /// Sends the parameters' types, and returns the reply about the columns.
    async fn describe_statement(&mut self, name: &Name, socket: &mut Socket) -> PgWireResult<Reply> {
        let mut prepared = self.prepared(name)?;
        prepared.parameter_types = self.parameter_types(&prepared, |_| true).await?;
        let source = &prepared.source;
        prepared.promised = match &prepared.command {
            Command::Query => {
                let literals = prepared.typed_nulls()?;
                Some(self.queries.describe(&source.sql, literals).await.map_err(|error| source.blame(error))?)
            }
            Command::Show(name) => Some(self.show(name)?.schema()),
            _ => None,
        };
        let reply = match &prepared.promised {
            Some(schema) => Reply::RowDescription(Columns::new(schema, &Format::UnifiedText)?.description()),
            None => Reply::NoData(NoData::new()),
        };
        let types = prepared.parameter_types.iter().flatten().map(Type::oid).collect();
        self.prepared.insert(name.clone(), prepared);
        socket.feed(Reply::ParameterDescription(ParameterDescription::new(types))).await?;
        Ok(reply)
    }

    /// Sends up to `max_rows` rows, or all for 0, and returns the reply that follows them.
    async fn execute(&mut self, name: &Name, max_rows: i32, socket: &mut Socket) -> PgWireResult<Reply> {
        let rows = match self.portal(name)? {
            Portal::Rows(_, rows) => rows,
            Portal::Command(command) => {
                let command = command.clone();
                return self.obey(command);
            }
        };
        let mut sent = 0_i64;
        while let Some(row) = rows.try_next().await? {
            socket.feed(Reply::DataRow(row)).await?;
            sent += 1;
            if sent == i64::from(max_rows) {
                return Ok(Reply::PortalSuspended(PortalSuspended::new()));
            }
        }
        Ok(Reply::CommandComplete(CommandComplete::new(format!("SELECT {sent}"))))
    }

    fn obey(&mut self, command: Command) -> PgWireResult<Reply> {
        let tag = match command {
            Command::Begin => {
                self.in_transaction = true;
                "BEGIN"
            }
            Command::End(tag) => {
                self.in_transaction = false;
                self.close_portals();
                tag
            }
            Command::Idle(tag) => tag,
            Command::Set(name, value) => self.settings.set(&name, value.as_deref()).map(|()| "SET")?,
            Command::Deallocate(name) => {
                self.prepared.retain(|prepared, _| name.is_some() && *prepared != name);
                "DEALLOCATE"
            }
            Command::Discard => {
                *self = Self::new(self.queries.clone());
                "DISCARD ALL"
            }
            Command::Empty | Command::Query | Command::Show(_) => {
                return Ok(Reply::EmptyQueryResponse(EmptyQueryResponse::new()));
            }
        };
        Ok(Reply::CommandComplete(CommandComplete::new(tag.to_owned())))
    }

    fn show(&self, name: &str) -> PgWireResult<RecordBatch> {
        let value: ArrayRef = Arc::new(StringArray::from(vec![self.settings.get(name)?]));
        RecordBatch::try_from_iter([(name, value)]).map_err(|error| SqlState::Internal.error(error.to_string()))
    }

    fn prepared(&self, name: &Name) -> PgWireResult<Prepared> {
        let missing = || format!("no statement is prepared as {:?}", name.as_deref().unwrap_or_default());
        self.prepared.get(name).cloned().ok_or_else(|| SqlState::NoSuchStatement.error(missing()))
    }

    fn portal(&mut self, name: &Name) -> PgWireResult<&mut Portal> {
        let missing = || format!("there is no portal {:?}", name.as_deref().unwrap_or_default());
        self.portals.get_mut(name).ok_or_else(|| SqlState::NoSuchPortal.error(missing()))
    }
}

impl Prepared {
    fn new(source: Source, type_oids: &[u32]) -> PgWireResult<Self> {
        let words = statement::words(&source.sql).map_err(|error| source.blame(error))?;
        let numbers = words.iter().filter_map(|word| match word {
            Token::Placeholder(name) => name.strip_prefix('$')?.parse::<u16>().ok(),
            _ => None,
        });
        let count = numbers.max().map_or(0, usize::from).max(type_oids.len());
        let parameter_types = (0..count).map(|index| Type::from_oid(*type_oids.get(index)?)).collect();
        Ok(Self { command: Command::of(&words), source, parameter_types, promised: None })
    }

    /// Stand-ins for the parameters whose types are known. The others stay open.
    fn typed_nulls(&self) -> PgWireResult<Literals> {
        let blank = Bind::new(None, None, Vec::new(), vec![None; self.parameter_types.len()], Vec::new());
        let (nulls, _) = columns::decode(&blank, &self.parameter_types)?;
        let known = nulls.into_iter().zip(&self.parameter_types).map(|(null, known)| known.as_ref().map(|_| null));
        Literals::numbered(known).map_err(|error| self.source.blame(error))
    }
}

impl Source {
    /// The error with its position, under which psql draws a caret.
    fn blame(&self, error: QueryError) -> PgWireError {
        let state = match error.kind {
            ErrorKind::Invalid | ErrorKind::NotFound => SqlState::Invalid,
            ErrorKind::ReadOnly => SqlState::ReadOnly,
            ErrorKind::TimeLimit => SqlState::Cancelled,
            ErrorKind::MemoryLimit => SqlState::OutOfMemory,
            ErrorKind::Unavailable => SqlState::IoError,
            ErrorKind::Internal => SqlState::Internal,
        };
        let mut info = state.info(error.message);
        info.position = error.place.map(|place| {
            let earlier_lines = self.sql.split_inclusive('\n').take(place.line as usize - 1).flat_map(str::chars);
            (self.characters_before + earlier_lines.count() + place.column as usize).to_string()
        });
        PgWireError::UserError(Box::new(info))
    }
}
