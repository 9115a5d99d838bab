//! Loading, reloading and `queuelens check`, on the real binary.

use std::time::Duration;

use queuelens::config::Config;
use queuelens::simulator::{Packing, Scenario, Simulator};

use crate::service::{Service, binary, eventually};

/// Whether it succeeded, and all that it printed.
fn check(service: &Service, config: &str, args: &[&str]) -> (bool, String) {
    std::fs::write(service.home.path().join("next.toml"), config).unwrap();
    let output = service.cli(&[&["check", "next.toml"], args].concat());
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn promise(service: &Service) -> Option<f64> {
    service.sql("SELECT max_wait_ms('high', NULL) AS promise")[0]["promise"].as_f64()
}

#[test]
fn a_changed_file_is_reloaded_and_a_bad_one_changes_nothing() {
    let service = Service::start("queues.high.max_wait = '1s'");
    let health = || service.get("/healthz").text().unwrap();

    service.write_config("[queues.high]\nmax_wiat = '2s'");
    eventually(|| service.log().contains("queuelens.toml, line 2: unknown key `max_wiat`; did you mean").then_some(()));
    assert!(health().contains("config"), "{}", health());
    assert_eq!(promise(&service), Some(1000.0));

    service.write_config("queues.high.max_wait = '3s'\nquery = { time_limit = '1m', memory_limit = '1GB' }");
    eventually(|| (promise(&service) == Some(3000.0)).then_some(()));
    assert!(!health().contains("config"), "{}", health());
    assert_eq!(service.log().matches("only after a restart").count(), 1);
    assert!(service.log().contains("`query.memory_limit` takes effect only after a restart"));
}

#[test]
fn a_hangup_reads_secret_files_again() {
    let mut service = Service::stopped("auth.admin = { file = 'token' }");
    let token = service.home.path().join("token");
    std::fs::write(&token, "old\n").unwrap();
    service.restart();
    service.token = Some("new".to_owned());
    assert_eq!(service.get("/api/schema").status(), 401);

    std::fs::write(&token, "new\n").unwrap();
    service.signal("HUP");
    eventually(|| service.get("/api/schema").status().is_success().then_some(()));
}

#[test]
fn the_environment_overrides_the_file_as_the_compose_example_has_it() {
    let mut service = Service::stopped(include_str!("../../../packaging/config/queuelens.toml"));
    let variables = [
        ("QUEUELENS_QUEUES__HIGH__MAX_WAIT", "7s"),
        ("QUEUELENS_AUTH__ADMIN__ENV", "QUEUELENS_TOKEN"),
        ("QUEUELENS_TOKEN", "12345"),
    ];
    service.env = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    service.restart();
    assert_eq!(service.get("/api/schema").status(), 401);
    service.token = Some("12345".to_owned());
    assert_eq!(promise(&service), Some(7000.0));
}

#[test]
fn check_names_the_line_and_needs_no_server() {
    let mut service = Service::start("");
    service.stop();
    let (valid, said) = check(&service, "[queues.high]\nsampel = 0.5", &[]);
    assert!(!valid && said.contains("next.toml, line 2: unknown key `sampel`; did you mean `sample`?"), "{said}");
    let (valid, said) = check(&service, "alerts.rules.Mine.sql = 'SELECT wiat_ms AS value FROM jobs'", &[]);
    assert!(!valid && said.contains("next.toml: the rule Mine: ") && said.contains("wiat_ms"), "{said}");
    let (valid, said) = check(&service, "alerts.rules.Mine.sql = 'SELECT count(*) AS value FROM alerts'", &[]);
    assert!(valid && said.contains("There is no estimate of what it would keep: cannot reach"), "{said}");
}

#[test]
fn check_foretells_what_a_policy_keeps() {
    // Without examples, whose choice depends on the order of arrival, the forecast is exact.
    let policy = "[queues]
        high = { sample = 0.05, examples = 0, max_wait = '2500ms' }
        ai = { sample = 0.3, examples = 0, keep = ['empty'], keep_dearer_than = 0.03 }
        default = { sample = 0, examples = 0, keep_slower_than = '2s' }
        hihg = { sample = 1 }";
    let (mut today, tomorrow) = (Service::start(""), Service::start(policy));
    let scenario = Scenario { packing: Packing::Batched, ..Scenario::troubled(5, Duration::from_secs(120)) };
    for request in Simulator::new(scenario.only(&["high", "default", "ai"])).requests() {
        today.export(request.body.clone());
        tomorrow.export(request.body);
    }
    let (valid, said) = check(&today, policy, &[]);
    assert!(valid && said.contains("[queues.hihg] matches none"), "{said}");

    let forecast = |queue: &str| {
        let line = said.lines().find(|line| line.starts_with(queue)).unwrap();
        line.split_whitespace().nth(3).unwrap().parse::<u64>().unwrap()
    };
    for queue in ["high", "default", "ai"] {
        let count = |kept| tomorrow.count(&format!("SELECT count({kept}) FROM jobs WHERE queue = '{queue}'"));
        assert!((1..count("*") / 2).contains(&forecast(queue)), "{said}");
        eventually(|| (count("kept") == forecast(queue)).then_some(()));
    }

    let running = check(&today, policy, &[]);
    today.stop();
    assert_eq!(check(&today, policy, &["--data-dir", "data"]), running);
}

#[test]
fn the_manual_lists_every_section_and_its_keys() {
    let known_in = |section: &str| {
        let error = Config::parse(&format!("{section}\n'?' = 1")).unwrap_err().to_string();
        let known: Vec<_> = error.split('`').skip(3).step_by(2).map(str::to_owned).collect();
        assert!(!known.is_empty(), "{section}: {error}");
        known
    };
    let manual = include_str!("../../../docs/config.md");
    let rows: Vec<_> = manual.lines().filter(|line| line.starts_with("| `[")).collect();
    for section in known_in("") {
        assert!(rows.iter().any(|row| row[2..].trim_start_matches(['`', '[']).starts_with(&section)), "{section}");
    }
    for row in rows {
        let section = row.split('`').nth(1).unwrap();
        for key in known_in(section) {
            assert!(row.contains(&format!("`{key}`")), "{section} {key}");
        }
    }
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let script = String::from_utf8(binary().args(["completions", shell]).output().unwrap().stdout).unwrap();
        assert!(script.contains("doctor") && script.contains("data-dir"), "{shell}");
    }
}
