//! Tokens, passwords and keys.

use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

const FORMS: &str = r#"a secret is a string, { env = "NAME" } or { file = "/path" }"#;

/// A value from `{ env = "NAME" }`, `{ file = "/path" }` or a string. It is read when the config is loaded, is never
/// empty, and shows in no error and no `Debug` output.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Arc<str>);

impl Secret {
    pub fn new(value: impl Into<Arc<str>>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    fn read(written: toml::Value) -> Result<Self, String> {
        let (value, origin) = match written {
            toml::Value::String(value) => (value, "the secret".to_owned()),
            toml::Value::Table(table) if table.len() == 1 => match table.into_iter().next() {
                Some((key, toml::Value::String(name))) if key == "env" => {
                    let origin = format!("the environment variable {name}");
                    (std::env::var(&name).map_err(|_| format!("{origin} is not set"))?, origin)
                }
                Some((key, toml::Value::String(path))) if key == "file" => {
                    let text =
                        std::fs::read_to_string(&path).map_err(|error| format!("cannot read {path}: {error}"))?;
                    (text.trim_end_matches(['\r', '\n']).to_owned(), format!("the file {path}"))
                }
                _ => return Err(FORMS.to_owned()),
            },
            _ => return Err(FORMS.to_owned()),
        };
        if value.is_empty() { Err(format!("{origin} is empty")) } else { Ok(Self::new(value)) }
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(toml::Value::deserialize(deserializer)?).map_err(Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(written: &str) -> Result<Secret, String> {
        Secret::read(written.parse().unwrap())
    }

    #[test]
    fn a_file_gives_its_text_without_the_line_end() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "hunter2\r\n").unwrap();
        let secret = secret(&format!("{{ file = '{}' }}", file.path().display())).unwrap();
        assert_eq!(secret.expose(), "hunter2");
        assert!(!format!("{secret:?}").contains("hunter2"));
    }

    #[test]
    fn a_variable_gives_its_value() {
        assert_eq!(secret("{ env = 'PATH' }").unwrap().expose(), std::env::var("PATH").unwrap());
    }

    #[test]
    fn a_missing_empty_or_misshapen_secret_is_refused_without_being_shown() {
        assert_eq!(secret("{ env = 'NO_SUCH' }").unwrap_err(), "the environment variable NO_SUCH is not set");
        assert_eq!(secret("''").unwrap_err(), "the secret is empty");
        assert_eq!(secret("123456").unwrap_err(), FORMS);
        assert_eq!(secret("{ value = 'hunter2' }").unwrap_err(), FORMS);
    }
}
