//! Environment variables that stand in for keys: `QUEUELENS_QUEUES__HIGH__SAMPLE=0.01`.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

const PREFIX: &str = "QUEUELENS_";
/// Only names that hold it are overrides. `QUEUELENS_URL` and what Kubernetes sets for a service of our name are not.
const SEPARATOR: &str = "__";

/// One variable and its value.
#[derive(Clone)]
pub struct Override {
    pub variable: String,
    value: String,
}

impl Override {
    /// The overrides among `variables`, ordered so that lists are filled from their start.
    pub fn among(variables: impl IntoIterator<Item = (String, String)>) -> Vec<Self> {
        let mut found: Vec<_> = variables
            .into_iter()
            .filter(|(name, _)| name.starts_with(PREFIX) && name.contains(SEPARATOR))
            .map(|(variable, value)| Self { variable, value })
            .collect();
        found.sort_by_cached_key(|each| each.path().map(|key| (key.parse::<usize>().ok(), key)).collect::<Vec<_>>());
        found
    }

    /// A part in capitals means its lower case. One with a small letter, such as a job's class, stands as it is.
    fn path(&self) -> impl Iterator<Item = String> {
        self.variable[PREFIX.len()..]
            .split(SEPARATOR)
            .map(|key| if key.contains(char::is_lowercase) { key.to_owned() } else { key.to_lowercase() })
    }

    /// Sets the key in `root`. All that it adds lies at `mark`, by which an error is traced back to this variable.
    pub fn apply<'a>(&'a self, root: &mut DeValue<'a>, mark: &Range<usize>) -> Result<()> {
        let path: Vec<_> = self.path().collect();
        let mut place = root;
        for (depth, key) in path.iter().enumerate() {
            let opens_list = path.get(depth + 1).is_some_and(|next| next.parse::<usize>().is_ok());
            let empty = if opens_list { DeValue::Array(DeArray::new()) } else { DeValue::Table(DeTable::new()) };
            let empty = Spanned::new(mark.clone(), empty);
            let child = match place {
                DeValue::Table(table) => {
                    table.entry(Spanned::new(mark.clone(), Cow::Owned(key.clone()))).or_insert(empty)
                }
                DeValue::Array(list) => {
                    let index = key.parse::<usize>().ok().context("a list's entries are numbered from 0")?;
                    if index == list.len() {
                        list.push(empty);
                    }
                    let length = list.len();
                    list.get_mut(index).with_context(|| format!("the list's next entry is number {length}"))?
                }
                _ => bail!("`{}` is not a section", path[..depth].join(".")),
            };
            if depth + 1 == path.len() {
                *child = marked(self.parsed(), mark);
            }
            place = child.get_mut();
        }
        Ok(())
    }

    /// Text that is no TOML value is a string, so that `5s` and URLs need no quotes.
    fn parsed(&self) -> DeValue<'_> {
        DeValue::parse(&self.value).map_or(DeValue::String(Cow::Borrowed(&self.value)), Spanned::into_inner)
    }
}

fn marked<'a>(value: DeValue<'a>, mark: &Range<usize>) -> Spanned<DeValue<'a>> {
    let value = match value {
        DeValue::Array(list) => DeValue::Array(list.into_iter().map(|item| marked(item.into_inner(), mark)).collect()),
        DeValue::Table(table) => DeValue::Table(
            table
                .into_iter()
                .map(|(key, item)| (Spanned::new(mark.clone(), key.into_inner()), marked(item.into_inner(), mark)))
                .collect(),
        ),
        plain => plain,
    };
    Spanned::new(mark.clone(), value)
}
