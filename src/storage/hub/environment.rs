//! The environment variables that all clients of the hub obey.

use std::path::PathBuf;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_true(value: String) -> bool {
    ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())
}

/// Expands `~` and `$NAME`, as the hub's Python client does.
fn path_variable(name: &str) -> Option<PathBuf> {
    let home = || std::env::home_dir()?.into_os_string().into_string().ok();
    let path = variable(name)?;
    let expanded = shellexpand::full_with_context_no_errors(&path, home, variable);
    Some(expanded.as_ref().into())
}

fn home() -> Option<PathBuf> {
    let caches =
        || path_variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    path_variable("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

/// `None` for a user without a home folder.
pub(super) fn cache_folder() -> Option<PathBuf> {
    let stated = path_variable("HF_HUB_CACHE").or_else(|| path_variable("HUGGINGFACE_HUB_CACHE"));
    stated.or_else(|| Some(home()?.join("hub")))
}

/// `HF_TOKEN`, or else the token that logging in has stored.
pub(super) fn token() -> Option<String> {
    if variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some_and(is_true) {
        return None;
    }
    let file = path_variable("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")));
    let token = variable("HF_TOKEN").or_else(|| std::fs::read_to_string(file?).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// The hub's address.
pub(super) fn endpoint() -> String {
    variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into())
}

pub(crate) fn is_offline() -> bool {
    let value = variable("HF_HUB_OFFLINE").or_else(|| variable("TRANSFORMERS_OFFLINE"));
    value.is_some_and(is_true)
}
