//! The validator, the views and the JSON reader against prost, on generated and on damaged requests.

mod json;
mod protobuf;
mod requests;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on each run, unless `PROPTEST_CASES` or `PROPTEST_RNG_SEED` ask for others.
pub(crate) fn seeded(cases: u32) -> Config {
    proptest::test_runner::contextualize_config(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}
