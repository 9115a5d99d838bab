//! `[prices]`: what models cost, over the table that we ship.

use std::sync::LazyLock;

use serde::Deserialize;

use super::{Amount, ByPattern};

static SHIPPED: LazyLock<ByPattern<Price>> =
    LazyLock::new(|| toml::from_str(include_str!("prices.toml")).expect("a test reads the shipped prices"));

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct PricesConfig(ByPattern<Price>);

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Amount,
    #[serde(default)]
    pub output: Amount,
    /// For input read from, and written to, the provider's cache. Each is the input price when left out.
    pub cached: Option<Amount>,
    pub cache_write: Option<Amount>,
    /// The longest input to which these prices apply. A longer one costs an unknown amount.
    pub up_to_tokens: Option<u32>,
}

impl PricesConfig {
    /// A dated snapshot such as `gpt-4o-mini-2024-07-18` costs what its model does, unless it has a price of its own.
    pub fn get(&self, model: &str) -> Option<&Price> {
        let plain = model.rsplit('/').next().unwrap_or(model);
        [&self.0, &*SHIPPED]
            .into_iter()
            .find_map(|prices| [model, plain, undated(plain)].into_iter().find_map(|name| prices.get(name)))
    }
}

fn undated(model: &str) -> &str {
    let fits = |pattern: &&str| {
        let date = model.as_bytes().get(model.len().wrapping_sub(pattern.len())..).unwrap_or_default();
        !date.is_empty() && date.iter().zip(pattern.bytes()).all(|(&c, p)| c == p || (p == b'#' && c.is_ascii_digit()))
    };
    ["-20##-##-##", "-20######", "@20######"]
        .into_iter()
        .find(fits)
        .map_or(model, |date| &model[..model.len() - date.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_price_wins_and_an_unknown_model_has_none() {
        let prices: PricesConfig =
            toml::from_str("'gpt-4o' = { input = 1, output = 2 }\n'own-*' = { input = 3 }").unwrap();
        let input = |model| prices.get(model).map(|price| price.input.0);
        assert_eq!(input("gpt-4o-2024-05-13"), Some(1.0));
        assert_eq!(input("openai/gpt-4o-mini-2024-07-18"), Some(0.15));
        assert_eq!(input("claude-haiku-4-5-20251001"), Some(1.0));
        assert_eq!(input("own-7b"), Some(3.0));
        assert_eq!(input("gpt-4o-mini-audio"), None);
    }
}
