//! `attributes['llm.model']`. Attributes are stored as JSON, so a value's type is known only once it is read, while
//! SQL needs it beforehand. A value is therefore carried with its type for as long as it is only selected, grouped or
//! sorted, and is read as text, a number or a flag where the statement uses it as one.

mod functions;
mod syntax;
mod value;

pub use functions::functions;
pub use syntax::{call, rewrite};
pub use value::{Values, from_json, value_type};
