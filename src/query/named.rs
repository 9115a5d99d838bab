//! The queries under `queries/`, which are built into the binary.
//!
//! A file starts with comment lines that say what it answers. Among them, `-- @param name = <JSON> Meaning.` declares
//! a parameter and its default, and `-- @param name Meaning.` one that must be given.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Serialize;
use serde_json::Value;

use super::{ErrorKind, Params, QueryError};

#[derive(rust_embed::Embed)]
#[folder = "queries/"]
struct Files;

#[derive(Debug, Serialize)]
pub struct NamedQuery {
    /// Its path under `queries/`, without `.sql`.
    pub name: String,
    pub description: String,
    pub params: Vec<Parameter>,
    pub sql: String,
}

#[derive(Debug, Serialize)]
pub struct Parameter {
    pub name: String,
    pub description: String,
    /// Absent when the parameter must be given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
}

static ALL: LazyLock<BTreeMap<String, NamedQuery>> = LazyLock::new(|| {
    let queries = Files::iter().filter_map(|path| {
        let name = path.strip_suffix(".sql")?;
        Some((name.to_owned(), NamedQuery::parse(name, &String::from_utf8_lossy(&Files::get(&path)?.data))))
    });
    queries.collect()
});

pub fn all() -> impl Iterator<Item = &'static NamedQuery> {
    ALL.values()
}

pub fn get(name: &str) -> Option<&'static NamedQuery> {
    ALL.get(name)
}

/// As [`get`], with an error that suggests the nearest name.
pub fn find(name: &str) -> Result<&'static NamedQuery, QueryError> {
    get(name).ok_or_else(|| {
        let typed: String = name.chars().take(100).collect();
        let nearest = ALL.keys().min_by_key(|known| strsim::levenshtein(known, &typed));
        let hint = nearest.map(|nearest| format!("; the nearest is {nearest}")).unwrap_or_default();
        QueryError::new(ErrorKind::NotFound, format!("there is no query named {typed:?}{hint}"))
    })
}

impl NamedQuery {
    pub fn parse(name: &str, sql: &str) -> Self {
        let (mut description, mut params) = (Vec::new(), Vec::new());
        for line in sql.lines().map_while(|line| line.strip_prefix("--")).map(str::trim) {
            match line.strip_prefix("@param ") {
                Some(declaration) => params.push(Parameter::parse(declaration)),
                None => description.push(line),
            }
        }
        Self {
            name: name.to_owned(),
            description: description.join(" ").trim().to_owned(),
            params,
            sql: sql.to_owned(),
        }
    }

    /// Those in folders serve the dashboard, the alerts and `doctor`.
    pub fn is_for_people(&self) -> bool {
        !self.name.contains('/')
    }

    /// Adds the defaults. A value that the query has no use for is refused, as it is most likely misspelt.
    pub fn bind(&self, given: Params) -> Result<Params, QueryError> {
        if let Some(unknown) = given.keys().find(|name| !self.mentions(name)) {
            let known: Vec<_> = self.params.iter().map(|param| param.name.as_str()).collect();
            let (name, known) = (&self.name, known.join(", "));
            return Err(QueryError::invalid(format!("{name} has no parameter {unknown:?}; it takes: {known}")));
        }
        Ok(self.with_defaults(given))
    }

    pub fn with_defaults(&self, mut given: Params) -> Params {
        for param in &self.params {
            if let Some(default) = &param.default {
                given.entry(&param.name).or_insert_with(|| default.clone());
            }
        }
        given
    }

    fn mentions(&self, parameter: &str) -> bool {
        let mut used = self.sql.split('$').skip(1).filter_map(|rest| rest.split(ends_a_name).next());
        self.params.iter().any(|param| param.name == parameter) || used.any(|name| name == parameter)
    }
}

fn ends_a_name(character: char) -> bool {
    !character.is_alphanumeric() && character != '_'
}

impl Parameter {
    fn parse(declaration: &str) -> Self {
        let (name, mut rest) = declaration.split_once(' ').unwrap_or((declaration, ""));
        let mut default = None;
        if let Some(json) = rest.trim_start().strip_prefix('=') {
            let mut values = serde_json::Deserializer::from_str(json).into_iter();
            default = values.next().and_then(Result::ok);
            rest = &json[values.byte_offset()..];
        }
        Self { name: name.to_owned(), description: rest.trim().to_owned(), default }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn example() -> NamedQuery {
        let sql = "-- Two\n-- lines.\n-- @param since = \"1 hour\" How far back.\n-- @param queue = null\n\
                   -- @param id The job.\nSELECT $since, $queue, $id\n-- no part of the header";
        NamedQuery::parse("example", sql)
    }

    #[test]
    fn the_header_gives_the_description_and_the_defaults() {
        let query = example();
        assert_eq!(query.description, "Two lines.");
        assert_eq!(query.params[0].description, "How far back.");
        assert_eq!(Value::from(query.bind(Params::new()).unwrap()), json!({"since": "1 hour", "queue": null}));
    }

    #[test]
    fn a_misspelt_parameter_is_refused() {
        let error = example().bind(Params::from_iter([("sinc".to_owned(), json!("1 day"))])).unwrap_err();
        assert_eq!(error.message, "example has no parameter \"sinc\"; it takes: since, queue, id");
    }
}
