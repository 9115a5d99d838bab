//! The statements with which a client sets up its session. None reaches DataFusion, whose settings all queries share.

use std::collections::BTreeMap;
use std::time::Duration;

use datafusion::sql::sqlparser::tokenizer::Token;
use datafusion_postgres::pgwire::api::auth::DefaultServerParameterProvider;
use datafusion_postgres::pgwire::error::PgWireResult;

use super::SqlState;

/// The version whose catalog is imitated. Clients choose their catalog queries by it.
pub const VERSION: &str = "16.6";

const DEFAULTS: [(&str, &str); 19] = [
    ("application_name", ""),
    ("client_encoding", "UTF8"),
    ("client_min_messages", "notice"),
    ("datestyle", "ISO, YMD"),
    ("default_transaction_isolation", "read committed"),
    ("default_transaction_read_only", "on"),
    ("extra_float_digits", "1"),
    ("integer_datetimes", "on"),
    ("intervalstyle", "postgres"),
    ("max_identifier_length", "63"),
    ("search_path", "public"),
    ("server_encoding", "UTF8"),
    ("server_version", VERSION),
    ("server_version_num", "160006"),
    ("standard_conforming_strings", "on"),
    ("statement_timeout", "0"),
    ("timezone", "UTC"),
    ("transaction_isolation", "read committed"),
    ("transaction_read_only", "on"),
];

pub fn default(name: &str) -> Option<&'static str> {
    DEFAULTS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
}

/// What a client is told when it connects.
pub fn at_start() -> DefaultServerParameterProvider {
    let mut told = DefaultServerParameterProvider::default();
    told.server_version = VERSION.to_owned();
    told.time_zone = "UTC".to_owned();
    told.is_superuser = false;
    told.default_transaction_read_only = true;
    told
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Empty,
    /// Anything for DataFusion.
    Query,
    Begin,
    /// Ends a transaction, with this tag.
    End(&'static str),
    /// Means nothing where nothing can be written, and is answered with this tag.
    Idle(&'static str),
    /// Without a value, resets it.
    Set(String, Option<String>),
    Show(String),
    /// One prepared statement, or all.
    Deallocate(Option<String>),
    Discard,
}

impl Command {
    pub fn of(tokens: &[Token]) -> Self {
        let words: Vec<String> = tokens.iter().filter(|token| **token != Token::SemiColon).map(plain).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        match words[..] {
            [] => Self::Empty,
            ["begin" | "start", ..] => Self::Begin,
            ["rollback", ..] if words.contains(&"to") => Self::Idle("ROLLBACK"),
            ["commit" | "end", ..] => Self::End("COMMIT"),
            ["rollback" | "abort", ..] => Self::End("ROLLBACK"),
            ["savepoint", ..] => Self::Idle("SAVEPOINT"),
            ["release", ..] => Self::Idle("RELEASE"),
            ["discard", ..] => Self::Discard,
            ["deallocate", .., name] => Self::Deallocate((name != "all").then(|| name.to_owned())),
            ["set", "transaction", ..] | ["set", "session", "characteristics", ..] => Self::Idle("SET"),
            ["set", "session" | "local", ref rest @ ..] | ["set", ref rest @ ..] => {
                let (name, rest) = setting_name(rest);
                let value = rest.iter().skip_while(|word| matches!(**word, "to" | "=")).copied().collect::<String>();
                Self::Set(name, (value != "default").then_some(value))
            }
            ["reset", ref rest @ ..] => Self::Set(setting_name(rest).0, None),
            ["show", "tables" | "columns" | "functions", ..] => Self::Query,
            ["show", ref rest @ ..] => Self::Show(setting_name(rest).0),
            _ => Self::Query,
        }
    }
}

fn plain(token: &Token) -> String {
    match token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_lowercase(),
        Token::Word(word) => word.value.clone(),
        Token::SingleQuotedString(text) => text.clone(),
        other => other.to_string(),
    }
}

fn setting_name<'a>(words: &'a [&'a str]) -> (String, &'a [&'a str]) {
    let (name, rest) = match words {
        ["time", "zone", rest @ ..] => ("timezone", rest),
        ["names", rest @ ..] => ("client_encoding", rest),
        ["transaction", "isolation", "level", rest @ ..] => ("transaction_isolation", rest),
        [name, rest @ ..] => (*name, rest),
        [] => ("", words),
    };
    (name.to_lowercase(), rest)
}

/// What one connection has set.
#[derive(Default)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn get(&self, name: &str) -> PgWireResult<&str> {
        let value = self.0.get(name).map(String::as_str).or(default(name));
        value.ok_or_else(|| SqlState::NotSupported.error(format!("there is no setting {name:?} here")))
    }

    /// Refuses a value that the client would expect to change its results, and that would not.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> PgWireResult<()> {
        let Some(value) = value else {
            self.0.retain(|set, _| name != "all" && set != name);
            return Ok(());
        };
        self.get(name)?;
        let is_among = |known: &[&str]| known.iter().any(|known| known.eq_ignore_ascii_case(value));
        let refusal = match name {
            "timezone" if !is_among(&["UTC", "Etc/UTC", "GMT"]) => "times are in UTC: convert them with AT TIME ZONE",
            "client_encoding" if !is_among(&["UTF8", "UTF-8", "unicode"]) => "text is always in UTF8",
            "statement_timeout" if duration(value).is_none() => "statement_timeout is like 500 or '10s'",
            _ => {
                self.0.insert(name.to_owned(), value.to_owned());
                return Ok(());
            }
        };
        Err(SqlState::NotSupported.error(refusal))
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        duration(self.0.get("statement_timeout")?).filter(|timeout| !timeout.is_zero())
    }
}

fn duration(text: &str) -> Option<Duration> {
    text.parse().map(Duration::from_millis).ok().or_else(|| humantime::parse_duration(text).ok())
}
