//! Where one query's rows come from.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::error::Result;
use datafusion::execution::SessionState;

use crate::store::Snapshot;
use crate::tables::Table;

/// All tables at one moment.
#[async_trait]
pub trait View: Send + Sync {
    fn provider(&self, table: Table) -> Arc<dyn TableProvider>;

    /// The rows of a small table, if they are not the ones that were registered in this process.
    async fn small_table(&self, _name: &str) -> Result<Option<RecordBatch>> {
        Ok(None)
    }

    /// The session that the query is planned and run in.
    fn adapt(&self, session: SessionState) -> Result<SessionState> {
        Ok(session)
    }
}

impl View for Snapshot {
    fn provider(&self, table: Table) -> Arc<dyn TableProvider> {
        Snapshot::provider(self, table)
    }
}
