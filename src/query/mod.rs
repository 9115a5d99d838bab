//! SQL over the tables. Every way in goes through [`Queries`], which is the one guard: it refuses writes, bounds
//! time and memory, and stops a query whose reader has left.

mod amplifiers;
mod attributes;
mod epoch;
mod error;
pub mod format;
mod memory;
mod meters;
pub mod named;
mod parameters;
mod promise;
mod quoted;
pub mod reference;
mod results;
mod session;
mod sketch;
pub mod statement;
mod view;

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::sql::sqlparser::ast::{Statement, VisitMut};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use prometheus_client::registry::Registry;
use thread_priority::ThreadPriority;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

pub use error::{ErrorKind, Place, QueryError};
pub use parameters::{Literals, Params};
pub use results::{Results, conform};
pub use session::CATALOG;
pub use view::View;

use crate::config::{Config, LiveConfig};
use crate::store::Store;
use crate::time::Timestamp;
use meters::Meters;
use session::Sessions;

/// One row, by column name.
pub type Row = serde_json::Map<String, serde_json::Value>;

/// Planning recurses over the statement. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 64 << 20;

/// Of 99, and a niceness of 9: a busy core turns to an acknowledgement first, and alerts are never starved.
const PRIORITY: u8 = 25;

type Source = dyn Fn() -> BoxFuture<'static, anyhow::Result<Arc<dyn View>>> + Send + Sync;

/// Runs queries on threads of its own, so that none delays an acknowledgement. Clones share them.
#[derive(Clone)]
pub struct Queries {
    shared: Arc<Shared>,
    now: Option<Timestamp>,
    catalog: Option<Arc<dyn Catalog>>,
}

/// Answers the statements that read none of the tables, as a Postgres client's questions about the server do.
pub trait Catalog: Send + Sync {
    /// The statement to run in place of `sql`, and the session for it. The guard still applies.
    fn take_over(&self, sql: &str) -> Result<(Statement, SessionState), QueryError>;
}

struct Shared {
    source: Box<Source>,
    config: LiveConfig,
    sessions: Sessions,
    meters: Meters,
    threads: Handle,
    runtime: Option<Runtime>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A plain drop would block, which an async caller may not do.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Queries {
    /// `source` is asked for the store at the start of each query.
    pub fn new(
        source: impl Fn() -> BoxFuture<'static, anyhow::Result<Arc<Store>>> + Send + Sync + 'static,
        config: LiveConfig,
    ) -> anyhow::Result<Self> {
        Self::of_views(move || source().map(|store| Ok(Arc::new(store?.snapshot()) as Arc<dyn View>)).boxed(), config)
    }

    /// `source` is asked for a view at the start of each query.
    pub fn of_views(
        source: impl Fn() -> BoxFuture<'static, anyhow::Result<Arc<dyn View>>> + Send + Sync + 'static,
        config: LiveConfig,
    ) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("query")
            .thread_stack_size(STACK_BYTES)
            // Where the system refuses, queries only compete on equal terms.
            .on_thread_start(|| _ = PRIORITY.try_into().map(|low| ThreadPriority::Crossplatform(low).set_for_current()))
            .enable_all()
            .build()?;
        let shared = Shared {
            source: Box::new(source),
            sessions: Sessions::new(&config)?,
            config,
            meters: Meters::default(),
            threads: runtime.handle().clone(),
            runtime: Some(runtime),
        };
        Ok(Self { shared: Arc::new(shared), now: None, catalog: None })
    }

    /// Queries over a store that nothing needs to sync, under a config that is never reloaded.
    pub fn over(store: Arc<Store>, config: Config) -> anyhow::Result<Self> {
        let (_, config) = tokio::sync::watch::channel(Arc::new(config));
        Self::new(move || std::future::ready(Ok(store.clone())).boxed(), config)
    }

    /// A clone in whose queries `now()` is `now`.
    pub fn at(&self, now: Timestamp) -> Self {
        Self { now: Some(now), ..self.clone() }
    }

    pub fn with_catalog(&self, catalog: Arc<dyn Catalog>) -> Self {
        Self { catalog: Some(catalog), ..self.clone() }
    }

    /// A session with the functions and the limits, in which every table is empty.
    pub fn empty_session(&self) -> Result<SessionState, QueryError> {
        Ok(self.shared.sessions.open_empty()?)
    }

    /// Where queries run.
    pub fn threads(&self) -> &Handle {
        &self.shared.threads
    }

    /// Adds a small table. `rows` is called once for each query that names it.
    pub fn register_table(&self, name: &str, rows: impl Fn() -> RecordBatch + Send + Sync + 'static) {
        self.shared.sessions.register_table(name, Arc::new(rows));
    }

    /// The name and schema of every table.
    pub fn tables(&self) -> Vec<(String, SchemaRef)> {
        self.shared.sessions.tables()
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.shared.meters.register(registry);
    }

    /// Starts one statement. Dropping the future or the results stops it.
    pub async fn run(&self, sql: &str, params: &Params) -> Result<Results, QueryError> {
        self.run_with(sql, Literals::named(params)).await
    }

    pub async fn run_with(&self, sql: &str, literals: Literals) -> Result<Results, QueryError> {
        let (schema_sender, schema) = oneshot::channel();
        let (batch_sender, batches) = mpsc::channel(1);
        let task = self.spawn_guarded(self.clone().execute(sql.to_owned(), literals, schema_sender, batch_sender));
        match schema.await {
            Ok(schema) => Ok(Results::new(schema, batches, task, self.threads().clone())),
            Err(_) => Err(task.await?.expect_err("a query that succeeds has sent its schema")),
        }
    }

    /// The columns that a statement would give, without running it.
    pub async fn describe(&self, sql: &str, literals: Literals) -> Result<SchemaRef, QueryError> {
        let columns = self.clone().plan(sql.to_owned(), literals, |state, plan| async move {
            let typed = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| ())?;
            Ok(results::presented(typed.schema(), typed.schema().as_arrow()))
        });
        self.spawn_guarded(columns).await?
    }

    /// The type that the statement suggests for each open parameter, by its name with the `$`.
    pub async fn parameter_types(&self, sql: &str, known: Literals) -> Result<HashMap<String, DataType>, QueryError> {
        let types = self.clone().plan(sql.to_owned(), known, |_, plan| async move { Ok(parameters::infer(&plan)?) });
        self.spawn_guarded(types).await?
    }

    pub async fn collect(&self, sql: &str, params: &Params) -> Result<Vec<RecordBatch>, QueryError> {
        self.run(sql, params).await?.try_collect().await
    }

    /// The rows as `POST /api/sql` would give them.
    pub async fn rows(&self, sql: &str, params: &Params) -> Result<Vec<Row>, QueryError> {
        let json: Vec<u8> = format::Format::Json.encode(self.run(sql, params).await?).try_concat().await?;
        serde_json::from_slice(&json).map_err(|error| QueryError::new(ErrorKind::Internal, error))
    }

    /// The rows of a query under `queries/`.
    pub async fn named_rows(&self, name: &str, params: Params) -> Result<Vec<Row>, QueryError> {
        let query = named::find(name)?;
        self.rows(&query.sql, &query.bind(params)?).await
    }

    fn spawn_guarded<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, QueryError>> + Send + 'static,
    ) -> AbortOnDropHandle<Result<T, QueryError>> {
        let limit = self.shared.config.borrow().query.time_limit.0;
        let mut measurement = self.shared.meters.start(Instant::now());
        AbortOnDropHandle::new(self.shared.threads.spawn(async move {
            let result = tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(QueryError::timed_out(limit)));
            measurement.end(result.as_ref().err());
            result
        }))
    }

    async fn execute(
        self,
        sql: String,
        literals: Literals,
        schema: oneshot::Sender<SchemaRef>,
        batches: mpsc::Sender<RecordBatch>,
    ) -> Result<(), QueryError> {
        let planning = self.plan(sql, literals, |state, plan| async move {
            let physical = state.create_physical_plan(&plan).await?;
            Ok((results::presented(plan.schema(), &physical.schema()), physical, state.task_ctx()))
        });
        let (presented, physical, context) = planning.await?;
        // The context outlives the stream, and so does all that the view put into it.
        let mut stream = execute_stream(physical, context.clone())?;
        // A send fails only once the reader has left, and that aborts this task.
        let _ = schema.send(presented.clone());
        while let Some(batch) = stream.next().await {
            let _ = batches.send(conform(&batch?, &presented)?).await;
        }
        Ok(())
    }

    /// Plans a statement and hands the plan to `next`.
    async fn plan<T: Send + 'static, Next: Future<Output = Result<T, QueryError>>>(
        self,
        sql: String,
        literals: Literals,
        next: impl FnOnce(SessionState, LogicalPlan) -> Next + Send + 'static,
    ) -> Result<T, QueryError> {
        let view = (self.shared.source)().await.map_err(|error| QueryError::new(ErrorKind::Unavailable, error))?;
        // Planning never yields, so on a worker a slow plan would hold up other queries and its own time limit.
        let planning = tokio::task::spawn_blocking(move || {
            let sessions = &self.shared.sessions;
            let (mut statement, mut state) = match (statement::parse(&sql)?, &self.catalog) {
                (statement, Some(catalog)) if !sessions.is_read_by(&statement) => catalog.take_over(&sql)?,
                (statement, _) => (statement, sessions.open(&view)?),
            };
            state.mark_start_execution();
            if let Some(now) = self.now {
                state.execution_props_mut().query_execution_start_time = Some(now.into());
            }
            literals.fill(&mut statement)?;
            let ControlFlow::Continue(()) = statement.visit(&mut quoted::QuotedLimits);
            attributes::rewrite(&mut statement);
            Handle::current().block_on(async {
                let plan = statement::plan(&state, statement).await?;
                next(state, plan).await
            })
        });
        planning.await?
    }
}
