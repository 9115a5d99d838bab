//! What a span means.
