mod predicate;
pub use predicate::*;
