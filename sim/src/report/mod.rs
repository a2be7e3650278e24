//! Results for people: tables for the terminal, and a page with plots.

mod html;
mod plot;
mod runs;
mod sizings;
mod table;

pub use html::page;
pub use runs::summary;
pub use sizings::describe;
pub use table::Table;
