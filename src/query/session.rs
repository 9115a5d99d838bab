//! What a query can see: one snapshot of the tables, and the functions.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, SchemaProvider,
    TableProvider,
};
use datafusion::common::config::Dialect;
use datafusion::datasource::MemTable;
use datafusion::datasource::empty::EmptyTable;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use datafusion::sql::sqlparser::ast::{Statement, visit_relations};
use parking_lot::Mutex;

use super::epoch::ExactEpoch;
use super::memory::SharedMemory;
use super::quoted::QuotedFlags;
use super::{View, amplifiers, attributes, promise, sketch, statement};
use crate::config::LiveConfig;
use crate::tables::Table;

pub const CATALOG: &str = "queuelens";
const SCHEMA: &str = "public";
/// With less, a query's threads would not each have room for their batches.
const MEMORY_PER_THREAD: u64 = 64 << 20;

type SmallTable = Arc<dyn Fn() -> RecordBatch + Send + Sync>;

pub struct Sessions {
    /// Built once, as registering the functions is most of what a session costs.
    template: SessionState,
    small_tables: Mutex<BTreeMap<String, SmallTable>>,
}

impl Sessions {
    pub fn new(config: &LiveConfig) -> Result<Self> {
        let limits = config.borrow().query.clone();
        let mut runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(SharedMemory::new(limits.memory_limit.0 as usize)))
            .with_max_temp_directory_size(limits.spill_limit.0);
        if let Some(directory) = limits.spill_dir {
            runtime = runtime.with_temp_file_path(directory);
        }

        let mut settings = SessionConfig::new()
            .with_default_catalog_and_schema(CATALOG, SCHEMA)
            .with_create_default_catalog_and_schema(false)
            .with_information_schema(true);
        let options = settings.options_mut();
        // `now()` and `timestamptz` then have the type of the tables' times, and text that of their text, so that
        // a filter needs no cast of the column and can prune files.
        options.execution.time_zone = Some("UTC".to_owned());
        options.sql_parser.map_string_types_to_utf8view = false;
        options.sql_parser.dialect = Dialect::PostgreSQL;
        options.sql_parser.collect_spans = true;
        let affordable = (limits.memory_limit.0 / MEMORY_PER_THREAD) as usize;
        options.execution.target_partitions = options.execution.target_partitions.min(affordable).max(1);
        // Each sort sets this aside to merge its spills. The default is too much of a small limit.
        options.execution.sort_spill_reservation_bytes = limits.memory_limit.0 as usize / 100;

        let mut template = SessionStateBuilder::new_with_default_features()
            .with_config(settings)
            .with_runtime_env(runtime.build_arc()?)
            .with_file_formats(Vec::new())
            .with_table_factories(Default::default())
            .build();
        amplifiers::restrain(&mut template)?;
        datafusion_functions_json::register_all(&mut template)?;
        for function in attributes::functions().chain([promise::max_wait_ms(config.clone()), sketch::quantile()]) {
            template.register_udf(Arc::new(function))?;
        }
        template.register_expr_planner(Arc::new(QuotedFlags))?;
        template.register_function_rewrite(Arc::new(ExactEpoch))?;
        template.register_udaf(Arc::new(sketch::aggregate()))?;
        Ok(Self { template, small_tables: Mutex::default() })
    }

    pub fn register_table(&self, name: &str, rows: SmallTable) {
        self.small_tables.lock().insert(name.to_owned(), rows);
    }

    pub fn tables(&self) -> Vec<(String, SchemaRef)> {
        let stored = Table::ALL.map(|table| (table.name().to_owned(), table.schema()));
        let small = self.small_tables.lock().clone();
        stored.into_iter().chain(small.into_iter().map(|(name, rows)| (name, rows().schema()))).collect()
    }

    pub fn is_read_by(&self, statement: &Statement) -> bool {
        let found = visit_relations(statement, |relation| {
            let name = statement::table_name(relation);
            let is_stored = Table::ALL.iter().any(|table| table.name() == name);
            if is_stored || self.small_tables.lock().contains_key(&name) {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
        found.is_break()
    }

    /// A session for one query.
    pub fn open(&self, view: &Arc<dyn View>) -> Result<SessionState> {
        view.adapt(self.with_tables(|table| view.provider(table), Some(view.clone()))?)
    }

    pub fn open_empty(&self) -> Result<SessionState> {
        self.with_tables(|table| Arc::new(EmptyTable::new(table.schema())), None)
    }

    fn with_tables(
        &self,
        provider: impl Fn(Table) -> Arc<dyn TableProvider>,
        view: Option<Arc<dyn View>>,
    ) -> Result<SessionState> {
        let tables = Tables {
            stored: Table::ALL.map(|table| (table.name(), provider(table))).into(),
            small: self.small_tables.lock().clone(),
            view,
        };
        let catalog = MemoryCatalogProvider::new();
        catalog.register_schema(SCHEMA, Arc::new(tables))?;
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(CATALOG.to_owned(), Arc::new(catalog));

        let mut state = self.template.clone();
        state.register_catalog_list(Arc::new(catalogs));
        Ok(state)
    }
}

struct Tables {
    stored: BTreeMap<&'static str, Arc<dyn TableProvider>>,
    small: BTreeMap<String, SmallTable>,
    view: Option<Arc<dyn View>>,
}

impl std::fmt::Debug for Tables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.table_names().fmt(f)
    }
}

#[async_trait]
impl SchemaProvider for Tables {
    fn table_names(&self) -> Vec<String> {
        self.stored.keys().map(ToString::to_string).chain(self.small.keys().cloned()).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(rows) = self.small.get(name) else { return Ok(self.stored.get(name).cloned()) };
        let elsewhere = match &self.view {
            Some(view) => view.small_table(name).await?,
            None => None,
        };
        let batch = elsewhere.unwrap_or_else(|| rows());
        Ok(Some(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?)))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.stored.contains_key(name) || self.small.contains_key(name)
    }
}
