//! `[query]` and `[postgres]`.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Period, Secret, Size};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueryConfig {
    /// How long one query may take, sending its rows included.
    pub time_limit: Period,
    /// The working memory that all running queries share. Sorts and groupings spill beyond it.
    pub memory_limit: Size,
    /// Where they spill. The system's temporary directory by default.
    pub spill_dir: Option<PathBuf>,
    pub spill_limit: Size,
}

impl Default for QueryConfig {
    fn default() -> Self {
        Self {
            time_limit: Period::seconds(30),
            memory_limit: Size::mebibytes(1024),
            spill_dir: None,
            spill_limit: Size::mebibytes(10 * 1024),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PostgresConfig {
    pub listen: SocketAddr,
    /// For any user name.
    pub password: Secret,
}
