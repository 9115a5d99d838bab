//! `queuelens sql`: statements, files, named queries and a prompt.

pub(super) mod backend;
mod output;
mod prompt;
mod table;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use crate::access::Client;
use crate::query::{Params, QueryError, named, statement};
use crate::web::api::SqlRequest;
use backend::Backend;
use output::{Style, printable};

#[derive(clap::Args)]
pub struct Args {
    /// Statements to run. Without any, they are read from standard input, or at a prompt
    #[arg(group = "what")]
    sql: Option<String>,
    /// Run the statements in a file
    #[arg(short, long, group = "what")]
    file: Option<PathBuf>,
    /// Run a named query
    #[arg(short, long, group = "what")]
    name: Option<String>,
    /// List the named queries and their parameters
    #[arg(long, group = "what")]
    list: bool,
    /// The value of $NAME, such as since="6 hours"
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = parameter)]
    param: Vec<(String, Value)>,
    /// How to write the rows
    #[arg(long, value_enum, default_value = "table")]
    format: Style,
    /// Read this data directory, which no server may be using, instead of asking a server
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// That directory's config [default: queuelens.toml, if there is one]
    #[arg(long, value_name = "FILE", requires = "data_dir")]
    config: Option<PathBuf>,
    #[command(flatten)]
    client: Client,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    match dispatch(args).await {
        // The reader has had enough, as `head` does.
        Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => Ok(ExitCode::SUCCESS),
        Err(error) => Err(anyhow!(printable(&format!("{error:#}")))),
        Ok(()) => Ok(ExitCode::SUCCESS),
    }
}

fn is_broken_pipe(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::BrokenPipe
}

async fn dispatch(args: Args) -> Result<()> {
    if args.list {
        return list_named_queries();
    }
    let backend = match &args.data_dir {
        Some(directory) => Backend::open(directory, args.config.as_deref()).await?,
        None => Backend::Server(args.client),
    };
    let shell = Shell { backend, style: args.format, params: args.param.into_iter().collect() };
    let script = match (args.name, args.sql, args.file) {
        (Some(name), ..) => return shell.run_named(name, Params::new()).await,
        (_, Some(sql), _) => sql,
        (.., Some(file)) => {
            std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?
        }
        _ if std::io::stdin().is_terminal() => return prompt::run(shell).await,
        _ => std::io::read_to_string(std::io::stdin()).context("cannot read standard input")?,
    };
    shell.run_script(&script).await
}

struct Shell {
    backend: Backend,
    style: Style,
    params: Params,
}

impl Shell {
    async fn run_named(&self, name: String, mut params: Params) -> Result<()> {
        for (name, value) in &self.params {
            params.entry(name).or_insert_with(|| value.clone());
        }
        self.print(SqlRequest { sql: None, name: Some(name), params }).await
    }

    /// Stops at the first statement that fails. A header like a named query's gives defaults for the parameters.
    async fn run_script(&self, script: &str) -> Result<()> {
        let params = named::NamedQuery::parse("", script).with_defaults(self.params.clone());
        for part in statement::split(script).map_err(|error| point_at(error.into(), script))? {
            // Blanks stand for what came before, so that an error's line and column are those in the script.
            let before = script[..part.offset].chars().map(|character| if character == '\n' { '\n' } else { ' ' });
            let sql = Some(before.chain(part.sql.chars()).collect());
            let request = SqlRequest { sql, name: None, params: params.clone() };
            self.print(request).await.map_err(|error| point_at(error, script))?;
        }
        Ok(())
    }

    async fn print(&self, request: SqlRequest) -> Result<()> {
        self.style.print(self.backend.ask(request, self.style.format()).await?).await
    }
}

/// Adds the line that an error is on, with a caret.
fn point_at(error: anyhow::Error, script: &str) -> anyhow::Error {
    let place = error.downcast_ref::<QueryError>().and_then(|error| error.place);
    match place.and_then(|place| Some((script.lines().nth(place.line as usize - 1)?, place.column as usize))) {
        Some((line, column)) => anyhow!("{error}\n  {}\n  {}^", line.replace('\t', " "), " ".repeat(column - 1)),
        None => error,
    }
}

/// A value is text unless it is a number, `true`, `false`, `null`, a quoted string or a list, written as JSON writes it.
fn parameter(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or(r#"expected NAME=VALUE, such as since="6 hours""#)?;
    // An id such as 12e4 or one of 32 digits parses as a number, but not as the same one.
    let is_faithful = |json: &Value| !json.is_number() || value.parse::<i64>().is_ok() || value.contains('.');
    Ok((name.to_owned(), serde_json::from_str(value).ok().filter(is_faithful).unwrap_or_else(|| value.into())))
}

fn list_named_queries() -> Result<()> {
    let mut out = std::io::stdout().lock();
    for query in named::all().filter(|query| query.is_for_people()) {
        writeln!(out, "{}\n  {}", query.name, query.description)?;
        for param in &query.params {
            let default = param.default.as_ref().map_or(" (required)".to_owned(), |value| format!("={value}"));
            writeln!(out, "    {:<24} {}", format!("{}{default}", param.name), param.description)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_parameter_that_only_looks_like_a_number_stays_text() {
        for (typed, value) in [
            ("a=5", json!(5)),
            ("a=0.50", json!(0.5)),
            ("a=null", json!(null)),
            ("a=\"5\"", json!("5")),
            ("a=6 hours", json!("6 hours")),
            ("a=12e4", json!("12e4")),
            ("a=1.2.3", json!("1.2.3")),
            ("a=12345678901234567890123456789012", json!("12345678901234567890123456789012")),
        ] {
            assert_eq!(parameter(typed).unwrap().1, value);
        }
    }
}
