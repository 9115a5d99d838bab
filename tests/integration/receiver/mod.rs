//! Tests of receiver.
