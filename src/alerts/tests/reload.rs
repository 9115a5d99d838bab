//! A reload that comes while a rule's query runs.

use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;

use crate::alerts::Alerts;
use crate::alerts::schedule::Lane;
use crate::config::Config;
use crate::health::Health;
use crate::query::Queries;
use crate::store::Store;
use crate::time::Timestamp;

#[tokio::test(flavor = "multi_thread")]
async fn a_reading_of_the_old_window_is_not_judged_by_the_new_threshold() {
    let rule = |window, threshold| {
        let sql = "SELECT $window AS value";
        let text = format!("[alerts.rules.Mine]\nsql = '{sql}'\nwindow = '{window}'\nthreshold = {threshold}");
        Arc::new(Config::parse(&text).unwrap())
    };
    let (folder, health) = (tempfile::tempdir().unwrap(), Health::default());
    let (reloads, config) = tokio::sync::watch::channel(rule("1h", 5000));
    let store = Store::open(folder.path(), &config.borrow().storage, None, health.clone()).unwrap();
    let (reloader, pending) = (reloads.clone(), Mutex::new(Some(rule("1m", 100))));
    let source = move || {
        if let Some(config) = pending.lock().take() {
            reloader.send_replace(config);
        }
        std::future::ready(Ok(store.clone())).boxed()
    };
    let queries = Queries::new(source, config.clone()).unwrap();
    let web = ([127, 0, 0, 1], 0).into();
    let alerts = Alerts::open(folder.path(), config, queries, health, web, Timestamp::now()).unwrap();

    alerts.evaluate_lane(Lane::Users, Timestamp::now().into()).await;
    assert_eq!(alerts.active().await.len(), 0);

    reloads.send_replace(rule("1h", 100));
    alerts.evaluate_lane(Lane::Users, Timestamp::now().into()).await;
    assert_eq!(alerts.active().await.len(), 1);
}
