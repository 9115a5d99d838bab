//! The interactive prompt.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use clap::ValueEnum;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tokio::signal::unix::{SignalKind, signal};

use super::output::{Style, printable};
use super::{Shell, list_named_queries, parameter};
use crate::query::statement;

const HELP: &str = r#"End a statement with a semicolon. Ctrl-C stops a query, and Ctrl-D leaves.
  \d [TABLE]                 list the tables, or a table's columns
  \l                         list the named queries
  \n NAME [PARAM=VALUE ...]  run one, as in \n slowest_classes since=6 hours queue=ai
  \i FILE                    run a file
  \f FORMAT                  write table, csv, json or ndjson
  \q                         leave"#;

pub async fn run(mut shell: Shell) -> Result<()> {
    let mut editor = DefaultEditor::new()?;
    let history = history_file();
    if let Some(file) = history.as_ref().filter(|file| file.exists()) {
        editor.load_history(file).unwrap_or_else(|error| eprintln!("cannot read {}: {error}", file.display()));
    }
    // The first listener takes the signal over for good, so a Ctrl-C right after the first Enter cannot end the process.
    drop(signal(SignalKind::interrupt())?);
    println!(r"Type \? for help.");
    while let Some(input) = read_input(&mut editor)? {
        let mut interrupts = signal(SignalKind::interrupt())?;
        if matches!(input.trim(), r"\q" | "exit" | "quit") {
            break;
        }
        editor.add_history_entry(input.trim_end())?;
        if let Some(file) = &history {
            editor.append_history(file).unwrap_or_else(|error| eprintln!("cannot write {}: {error}", file.display()));
        }
        let outcome = tokio::select! {
            outcome = obey(&mut shell, &input) => outcome,
            _ = interrupts.recv() => Err(anyhow!("stopped")),
        };
        if let Err(error) = outcome {
            eprintln!("{}", printable(&format!("{error:#}")));
        }
    }
    Ok(())
}

fn history_file() -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(".queuelens_history"))
}

/// Reads lines until they make a command or end with a whole statement. `None` at the end of the input.
fn read_input(editor: &mut DefaultEditor) -> Result<Option<String>> {
    let mut input = String::new();
    loop {
        match editor.readline(if input.is_empty() { "queuelens> " } else { "        -> " }) {
            Ok(line) if input.is_empty() && line.trim().is_empty() => {}
            Ok(line) => input += &format!("{line}\n"),
            Err(ReadlineError::Interrupted) => input.clear(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
        let is_command = input.trim_start().starts_with('\\') || matches!(input.trim(), "exit" | "quit");
        if is_command || statement::split(&input).is_ok_and(|parts| parts.last().is_some_and(|last| last.terminated)) {
            return Ok(Some(input));
        }
    }
}

async fn obey(shell: &mut Shell, input: &str) -> Result<()> {
    let Some(command) = input.trim().trim_end_matches(';').strip_prefix('\\') else {
        return shell.run_script(input).await;
    };
    let (command, argument) = command.split_once(' ').map_or((command, ""), |(name, rest)| (name, rest.trim()));
    match (command, argument) {
        ("?" | "h", _) => println!("{HELP}"),
        ("d" | "dt", "") => {
            shell.run_script("SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'").await?;
        }
        ("d", table) => shell.run_script(&format!("DESCRIBE {table}")).await?,
        ("l", _) => list_named_queries()?,
        ("n", call) => {
            let (name, assignments) = name_and_assignments(call);
            let params = assignments.iter().map(|text| parameter(text)).collect::<Result<_, _>>();
            shell.run_named(name, params.map_err(|problem| anyhow!(problem))?).await?;
        }
        ("i", file) => shell.run_script(&std::fs::read_to_string(file)?).await?,
        ("f", format) => shell.style = Style::from_str(format, true).map_err(|problem| anyhow!(problem))?,
        _ => bail!(r"there is no command \{command}; \? lists them"),
    }
    Ok(())
}

/// A word without `=` continues the value before it, so values need no quotes.
fn name_and_assignments(call: &str) -> (String, Vec<String>) {
    let mut words = call.split_whitespace();
    let (name, mut assignments) = (words.next().unwrap_or_default().to_owned(), Vec::<String>::new());
    for word in words {
        match assignments.last_mut() {
            Some(last) if !word.contains('=') => *last += &format!(" {word}"),
            _ => assignments.push(word.to_owned()),
        }
    }
    (name, assignments)
}
