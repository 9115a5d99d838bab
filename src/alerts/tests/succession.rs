//! What a process shows once another has taken its alerts over.

use std::sync::{Arc, Barrier, Once};

use anyhow::bail;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::alerts::{Alerts, Succession};
use crate::config::Config;
use crate::health::Health;
use crate::query::Queries;
use crate::store::Store;
use crate::time::Timestamp;

#[tokio::test(flavor = "multi_thread")]
async fn a_save_that_fails_after_the_handover_leaves_no_problem_behind() {
    let (folder, health, config) = (tempfile::tempdir().unwrap(), Health::default(), Config::default());
    let store = Store::open(folder.path(), &config.storage, None, health.clone()).unwrap();
    let queries = Queries::over(store, config.clone()).unwrap();
    let (_reloads, config) = tokio::sync::watch::channel(Arc::new(config));

    let (meeting, first_save) = (Arc::new(Barrier::new(2)), Once::new());
    let keepers_meeting = meeting.clone();
    let keeper = Box::new(move |_: &std::path::Path| {
        first_save.call_once(|| (0..2).for_each(|_| _ = keepers_meeting.wait()));
        bail!("this node no longer owns the alerts")
    });
    let succession = Succession { keeper: Some(keeper), ..Succession::default() };
    let web = ([127, 0, 0, 1], 0).into();
    let alerts =
        Alerts::open_with(folder.path(), succession, config, queries, health.clone(), web, Timestamp::now()).unwrap();

    let saving = tokio::spawn({
        let alerts = alerts.clone();
        async move { alerts.change(|_| ()).await }
    });
    let meet = || {
        let meeting = meeting.clone();
        spawn_blocking(move || meeting.wait())
    };
    meet().await.unwrap();
    let handed_over = CancellationToken::new();
    handed_over.cancel();
    alerts.run(handed_over).await;
    meet().await.unwrap();
    saving.await.unwrap();
    assert_eq!(health.problems(), Default::default());
}
