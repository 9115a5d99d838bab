//! Open jobs and traces.
