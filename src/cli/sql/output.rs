//! Writes a result to standard output.

use std::io::{IsTerminal, Write, stdout};

use anyhow::{Result, ensure};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::ipc::reader::StreamDecoder;
use futures::TryStreamExt;

use super::backend::Chunks;
use super::table::Table;
use crate::query::format::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Style {
    Table,
    Csv,
    Json,
    Ndjson,
    Arrow,
}

impl Style {
    /// What to ask the backend for.
    pub fn format(self) -> Format {
        match self {
            Self::Table | Self::Arrow => Format::Arrow,
            Self::Csv => Format::Csv,
            Self::Json => Format::Json,
            Self::Ndjson => Format::Ndjson,
        }
    }

    pub async fn print(self, mut chunks: Chunks) -> Result<()> {
        if self == Self::Table {
            return print_table(chunks).await;
        }
        let to_terminal = stdout().is_terminal();
        ensure!(self != Self::Arrow || !to_terminal, "Arrow is binary: send it to a file or a pipe");
        // A chunk may end in the middle of a character.
        let mut pending = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            if to_terminal {
                pending.extend(chunk);
                let whole = pending.iter().rposition(u8::is_ascii).map_or(0, |last| last + 1);
                write!(stdout(), "{}", printable(&String::from_utf8_lossy(pending.drain(..whole).as_slice())))?;
            } else {
                stdout().write_all(&chunk)?;
            }
        }
        if self == Self::Json {
            writeln!(stdout())?;
        }
        Ok(stdout().flush()?)
    }
}

async fn print_table(mut chunks: Chunks) -> Result<()> {
    let (mut decoder, mut table) = (StreamDecoder::new(), Table::new(stdout()));
    while let Some(chunk) = chunks.try_next().await? {
        let mut bytes = Buffer::from(chunk);
        while let Some(batch) = decoder.decode(&mut bytes)? {
            table.add(&batch)?;
        }
    }
    decoder.finish()?;
    table.finish(decoder.schema().as_deref())
}

/// Spells out the characters that a terminal would obey instead of showing, as JSON would. Line feeds stay.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let turns_the_line = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if turns_the_line || (character.is_control() && character != '\n') {
            shown.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            shown.push(character);
        }
    }
    shown
}
