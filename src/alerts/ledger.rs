//! The [`Book`] on disk, in `alerts.redb`. A save is one transaction, so an alert is never stored as told without
//! its message.
//!
//! Values are JSON. `book` holds the format's version and all that is small; `outbox` and `history` an entry each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use redb::{Database, ReadableTable, ReadableTableMetadata, TableDefinition, WriteTransaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::book::Book;

const VERSION: &str = "1";
const BOOK: TableDefinition<&str, &str> = TableDefinition::new("book");
const OUTBOX: Numbered = TableDefinition::new("outbox");
const HISTORY: Numbered = TableDefinition::new("history");
const CACHE_BYTES: usize = 4 << 20;

type Numbered = TableDefinition<'static, u64, &'static str>;

/// In the data directory.
pub const FILE: &str = "alerts.redb";

/// Copies the file after each save to where a successor would find it, and fails if there already is one.
pub type Keeper = Box<dyn Fn(&Path) -> Result<()> + Send>;

pub struct Ledger {
    path: PathBuf,
    keeper: Option<Keeper>,
    /// None after a failed write, from which only a fresh open recovers.
    database: Option<Database>,
}

impl Ledger {
    pub fn open(data_dir: &Path, keeper: Option<Keeper>) -> Result<(Self, Book)> {
        let mut ledger = Self { path: data_dir.join(FILE), keeper, database: None };
        let book = ledger.transact(load).with_context(|| {
            let path = ledger.path.display();
            format!("cannot read {path}; moving it away loses only the alerts' states, history, silences and outbox")
        })?;
        Ok((ledger, book))
    }

    /// Durable once it returns. A save after a failed one makes up for it.
    pub fn save(&mut self, book: &Book) -> Result<()> {
        let saved = self.transact(|transaction| {
            let mut table = transaction.open_table(BOOK)?;
            table.insert("version", VERSION)?;
            table.insert("book", serde_json::to_string(book)?.as_str())?;
            mirror(transaction, OUTBOX, &book.outbox.waiting)?;
            mirror(transaction, HISTORY, &book.history)
        });
        saved.with_context(|| format!("cannot write {}", self.path.display()))?;
        self.keeper.as_ref().map_or(Ok(()), |keep| keep(&self.path))
    }

    /// With a keeper, only a save shows that a successor knows of the messages, and is not sending them already.
    pub fn may_send(&mut self, book: &Book) -> bool {
        self.keeper.is_none() || self.save(book).is_ok()
    }

    fn transact<T>(&mut self, work: impl FnOnce(&WriteTransaction) -> Result<T>) -> Result<T> {
        let database = match self.database.take() {
            Some(database) => database,
            None => Database::builder().set_cache_size(CACHE_BYTES).create(&self.path)?,
        };
        let transaction = database.begin_write()?;
        let result = work(&transaction)?;
        transaction.commit()?;
        self.database = Some(database);
        Ok(result)
    }
}

fn load(transaction: &WriteTransaction) -> Result<Book> {
    let table = transaction.open_table(BOOK)?;
    let (Some(version), Some(book)) = (table.get("version")?, table.get("book")?) else { return Ok(Book::default()) };
    ensure!(version.value() == VERSION, "its format is version {}, and this program reads {VERSION}", version.value());
    let mut book: Book = serde_json::from_str(book.value())?;
    book.history = entries(transaction, HISTORY)?;
    book.outbox.waiting = entries(transaction, OUTBOX)?;
    Ok(book)
}

fn entries<T: DeserializeOwned>(transaction: &WriteTransaction, table: Numbered) -> Result<BTreeMap<u64, T>> {
    let mut entries = BTreeMap::new();
    for entry in transaction.open_table(table)?.iter()? {
        let (number, json) = entry?;
        entries.insert(number.value(), serde_json::from_str(json.value())?);
    }
    Ok(entries)
}

/// Makes the table equal to `entries`, which never change and are only added under higher numbers.
fn mirror<T: Serialize>(transaction: &WriteTransaction, table: Numbered, entries: &BTreeMap<u64, T>) -> Result<()> {
    let mut table = transaction.open_table(table)?;
    let next = table.last()?.map_or(0, |(last, _)| last.value() + 1);
    for (number, entry) in entries.range(next..) {
        table.insert(number, serde_json::to_string(entry)?.as_str())?;
    }
    if table.len()? != entries.len() as u64 {
        table.retain(|number, _| entries.contains_key(&number))?;
    }
    Ok(())
}
