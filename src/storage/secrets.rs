//! Keeps credentials out of messages.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A shorter value would be found in innocent words.
const SHORTEST_SECRET: usize = 4;

fn from_files() -> MutexGuard<'static, BTreeSet<String>> {
    static SECRETS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    SECRETS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has [`redact`] remove a credential that is not in the environment.
pub(super) fn conceal(secret: &str) {
    if secret.len() >= SHORTEST_SECRET {
        from_files().insert(secret.into());
    }
}

/// Removes cloud credentials from a message, as stores echo them in errors.
pub fn redact(message: &str) -> String {
    let is_secret = |name: &str| {
        ["AWS_", "AZURE_", "GOOGLE_"]
            .iter()
            .any(|cloud| name.starts_with(cloud))
            && ["KEY", "SECRET", "TOKEN", "PASSWORD", "SAS"]
                .iter()
                .any(|word| name.contains(word))
    };
    let mut message = message.to_owned();
    for (name, value) in std::env::vars_os() {
        if let Some((_, value)) = name
            .to_str()
            .zip(value.to_str())
            .filter(|(name, value)| is_secret(name) && value.len() >= SHORTEST_SECRET)
        {
            message = message.replace(value, "***");
        }
    }
    for secret in from_files().iter() {
        message = message.replace(secret, "***");
    }
    // A shared access signature travels in the query, where it is encoded otherwise.
    let mut parts = message.split("sig=");
    let head = parts.next().unwrap_or_default().to_owned();
    parts.fold(head, |clean, part| {
        format!(
            "{clean}sig=***{}",
            part.trim_start_matches(|c: char| !matches!(c, '&' | ' ' | ')'))
        )
    })
}
