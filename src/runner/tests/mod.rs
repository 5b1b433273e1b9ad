//! Jobs under failures, races and unusual pools.

mod faults;
mod hindrance;
mod races;
mod site;
mod stress;
