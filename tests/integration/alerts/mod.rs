//! Alerts: through the real binary to real sockets, and over simulated incidents on a virtual clock.

mod commands;
mod incidents;
mod quiet;
mod sink;
mod watch;
mod webhooks;
