//! The store, driven as the engine drives it and read as queries and other programs read it.

mod faults;
mod fixture;
mod model;
mod pruning;
mod upkeep;
