//! A client of the Hugging Face hub, set up from the environment as the hub's own clients are.

use std::path::{Path, PathBuf};

use hf_hub::HFClient;

use crate::error::{Error, Result};

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn is_true(value: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())
}

/// Expands `~` and `$NAME`, as the hub's Python client does and the crate does not.
fn expand(path: &Path) -> PathBuf {
    let home = || std::env::home_dir()?.into_os_string().into_string().ok();
    let path = path.to_string_lossy();
    shellexpand::full_with_context_no_errors(&path, home, variable)
        .as_ref()
        .into()
}

/// `HF_TOKEN`, or else the token that logging in has stored.
pub(crate) fn token() -> Option<String> {
    if variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some_and(|value| is_true(&value)) {
        return None;
    }
    let file = variable("HF_TOKEN_PATH").map_or(hf_hub::hf_home().join("token"), PathBuf::from);
    let token = variable("HF_TOKEN").or_else(|| std::fs::read_to_string(expand(&file)).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// The hub's address.
pub(crate) fn endpoint() -> String {
    variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into())
}

pub(crate) fn client() -> Result<HFClient> {
    let mut builder = HFClient::builder().cache_dir(expand(&hf_hub::resolve_cache_dir()));
    if let Some(token) = token() {
        builder = builder.token(token);
    }
    builder.build().map_err(|error| {
        Error::usage(format!(
            "the hub's client cannot start; check HF_ENDPOINT: {error}"
        ))
    })
}

/// Safe as a part of a path and of a URL.
pub(crate) fn is_name(part: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    !part.is_empty() && !part.starts_with('.') && part.bytes().all(is_allowed)
}
