//! From a file and the environment to a [`Config`], with errors that say where the fault is.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::Config;
use super::overrides::Override;

/// Read from the working directory when no file is named.
const DEFAULT_FILE: &str = "queuelens.toml";

/// Where a config comes from.
#[derive(Clone, Default)]
pub struct Origin {
    file: Option<PathBuf>,
    overrides: Vec<Override>,
}

impl Origin {
    /// The given file, else `queuelens.toml` if there is one, under this process's environment.
    pub fn new(file: Option<&Path>) -> Self {
        let file = file.or_else(|| Some(Path::new(DEFAULT_FILE)).filter(|default| default.exists()));
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
        Self { file: file.map(Path::to_owned), overrides: Override::among(variables) }
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The environment variables that override keys.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.overrides.iter().map(|each| each.variable.as_str())
    }

    pub fn load(&self) -> Result<Config> {
        self.parse(&self.read()?)
    }

    pub(super) fn read(&self) -> Result<String> {
        let Some(file) = &self.file else { return Ok(String::new()) };
        std::fs::read_to_string(file).with_context(|| format!("cannot read the config file {}", file.display()))
    }

    /// The config that `text` gives under the overrides.
    pub fn parse(&self, text: &str) -> Result<Config> {
        let explain = |error: toml::de::Error| {
            anyhow!("{}: {}", self.place(text, error.span().map(|span| span.start)), reworded(error.message()))
        };
        let mut root = DeValue::Table(DeTable::parse(text).map_err(explain)?.into_inner());
        for (each, mark) in self.overrides.iter().zip(text.len() + 1..) {
            each.apply(&mut root, &(mark..mark + 1)).with_context(|| self.place(text, Some(mark)))?;
        }
        let merged = || ValueDeserializer::from(Spanned::new(0..0, root.clone()));
        let config = Config::deserialize(merged()).map_err(explain)?;
        let config = config.written_as(toml::Table::deserialize(merged()).map_err(explain)?);
        config.validate().with_context(|| self.place(text, None))?;
        Ok(config)
    }

    /// Offsets past the end of the text stand for the overrides.
    fn place(&self, text: &str, offset: Option<usize>) -> String {
        let name = self.file.as_ref().map_or("config".into(), |file| file.to_string_lossy());
        let Some(offset) = offset else { return name.into_owned() };
        match offset.checked_sub(text.len() + 1).and_then(|index| self.overrides.get(index)) {
            Some(each) => format!("environment variable {}", each.variable),
            None => format!("{name}, line {}", text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1),
        }
    }
}

/// How the parser's and Serde's words read in a config's terms.
const REWORDINGS: [(&str, &str); 11] = [
    ("unknown field", "unknown key"),
    ("unknown variant", "unknown value"),
    ("missing field", "missing key"),
    ("expected f64", "expected a number"),
    ("expected u32", "expected a whole number from 0"),
    ("expected u64", "expected a whole number from 0"),
    ("expected usize", "expected a whole number from 0"),
    ("map, expected a sequence", "a [section], expected a list, which is written as [[section]]"),
    ("sequence, expected a map", "a list, expected a section with a name, such as [queues.high]"),
    ("invalid socket address syntax", r#"expected an IP address and a port, such as "127.0.0.1:4380""#),
    ("missing escaped value", "put text that holds a backslash in 'single quotes'; after a backslash in double ones"),
];

/// A misplaced string is left out, since it may be a secret.
fn reworded(message: &str) -> String {
    let message = match message.rsplit_once(", expected ") {
        Some((fault, expected)) if fault.starts_with("invalid type: string ") => {
            format!("invalid type: string, expected {expected}")
        }
        _ => message.to_owned(),
    };
    let message = REWORDINGS.iter().fold(message, |message, (theirs, ours)| message.replacen(theirs, ours, 1));
    let mut names = message.split('`').skip(1).step_by(2);
    let Some(unknown) = names.next().filter(|_| message.starts_with("unknown ")) else { return message };
    let nearest = names
        .map(|known| (strsim::jaro_winkler(&unknown.to_lowercase(), known), known))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .filter(|(likeness, _)| *likeness > 0.8);
    match (nearest, message.split_once(", expected")) {
        (Some((_, known)), Some((fault, _))) => format!("{fault}; did you mean `{known}`?"),
        _ => message,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Period, Share};

    fn load(text: &str, variables: &[(&str, &str)]) -> Result<Config, String> {
        let overrides = Override::among(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        Origin { file: Some("q.toml".into()), overrides }.parse(text).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn an_unknown_key_or_value_gets_its_line_and_the_nearest_known_one() {
        let error = |text| load(text, &[]).unwrap_err();
        assert_eq!(
            error("[queues.high]\n\nsample_rate = 0.1"),
            "q.toml, line 3: unknown key `sample_rate`; did you mean `sample`?"
        );
        assert_eq!(error("[queue.high]"), "q.toml, line 1: unknown key `queue`; did you mean `queues`?");
        assert_eq!(
            error("[queues.a]\nkeep = ['timeout']"),
            "q.toml, line 2: unknown value `timeout`; did you mean `timed_out`?"
        );
        assert!(error("[sampling]\nzzz = 1").contains("expected one of `other`"));
    }

    #[test]
    fn bad_values_and_bad_syntax_get_their_line_but_never_its_text() {
        for text in ["\n[queues.a]\nsample = 'hunter2'", "\n[queues.a]\nsample = \"hunter2", "\n[queues.a]\nsample = 5"]
        {
            let error = load(text, &[]).unwrap_err();
            assert!(error.starts_with("q.toml, line 3: ") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn common_slips_are_told_how_to_write_it() {
        for (text, expected) in [
            ("queues.a.sample = '1%'", "such as 0.01 for 1%"),
            ("queues.a.max_wait = 5", "with its unit"),
            ("queues.a.max_wait = '5M'", "m is minutes"),
            ("queues.a.examples = -1", "a whole number"),
            (r#"[queues.a.jobs."App\Jobs\Reply"]"#, "single quotes"),
            ("[webhooks]", "[[section]]"),
            ("[[queues]]", "[queues.high]"),
            ("server.web = 'localhost:4380'", "an IP address and a port"),
        ] {
            let error = load(text, &[]).unwrap_err();
            assert!(error.starts_with("q.toml, line 1: ") && error.contains(expected), "{error}");
        }
    }

    #[test]
    fn the_environment_overrides_the_file_and_is_part_of_the_policy() {
        let variables = [
            ("QUEUELENS_QUEUES__HIGH__SAMPLE", "0.5"),
            ("QUEUELENS_QUEUES__Mail__MAX_WAIT", "1m"),
            ("QUEUELENS_QUEUES__Mail__KEEP__1", "lost"),
            ("QUEUELENS_QUEUES__Mail__KEEP__0", "failed"),
            ("QUEUELENS_PORT", "tcp://127.0.0.1:4380"),
        ];
        let loaded = load("[queues.high]\nsample = 0.01\nmax_wait = '5s'", &variables).unwrap();
        for config in [Config::parse(loaded.policy_text()).unwrap(), loaded] {
            let (high, mail) = (config.queues.get("high").unwrap(), config.queues.get("Mail").unwrap());
            assert_eq!((high.sample, high.max_wait), (Some(Share(0.5)), Some(Period::seconds(5))));
            assert_eq!((mail.max_wait, mail.keep.as_ref().unwrap().len()), (Some(Period::seconds(60)), 2));
        }
    }

    #[test]
    fn a_bad_override_is_named() {
        for variable in [
            ("QUEUELENS_QUEUES__HIGH__SAMPLE", "2"),
            ("QUEUELENS_QUEUES__HIGH__SAMPEL", "1"),
            ("QUEUELENS_QUEUES__HIGH__SAMPLE__X", "1"),
            ("QUEUELENS_QUEUES__HIGH__KEEP", "['failed', 'nonsense']"),
            ("QUEUELENS_QUEUES__HIGH__KEEP__3", "failed"),
        ] {
            let error = load("[queues.high]\nsample = 0.01", &[("QUEUELENS_SAMPLING__OTHER", "1"), variable]);
            let error = error.unwrap_err();
            assert!(error.starts_with(&format!("environment variable {}: ", variable.0)), "{error}");
        }
    }
}
