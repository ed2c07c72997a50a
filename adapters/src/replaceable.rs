//! A value that a change of policy replaces while calls are using it.

use std::sync::{Arc, Mutex, PoisonError};

use melra_core::policy::Policy;

use crate::AdapterContext;

/// A shared value. A call gets it once, and so works to its end with the value that it began with.
#[derive(Debug)]
pub(crate) struct Replaceable<T>(Mutex<Arc<T>>);

impl<T> Replaceable<T> {
    pub(crate) fn new(value: impl Into<Arc<T>>) -> Self {
        Self(Mutex::new(value.into()))
    }

    pub(crate) fn get(&self) -> Arc<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn set(&self, value: Arc<T>) {
        self.replace_with(|_| Some(value));
    }

    /// Replaces the value by what `next` makes of it, unless that is `None`.
    pub(crate) fn replace_with(&self, next: impl FnOnce(&T) -> Option<Arc<T>>) {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = next(&current) {
            *current = value;
        }
    }
}

impl Replaceable<AdapterContext> {
    pub(crate) fn set_policy(&self, policy: &Arc<Policy>) {
        self.replace_with(|context| context.with_other_policy(policy).map(Arc::new));
    }
}
