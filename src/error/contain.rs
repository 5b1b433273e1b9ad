//! Other crates' parsers may panic on damaged bytes. Such a panic becomes an error here, while a
//! panic in our own code is a bug and stays a panic.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::{Error, ErrorKind, Result};

thread_local!(static IS_IN_PARSER: Cell<bool> = const { Cell::new(false) });

/// A panic of ours, on its way out through a parser.
struct Bug(Box<dyn Any + Send>);

fn catching<T>(is_in_parser: bool, call: impl FnOnce() -> T) -> std::thread::Result<T> {
    let outer = IS_IN_PARSER.replace(is_in_parser);
    let outcome = catch_unwind(AssertUnwindSafe(call));
    IS_IN_PARSER.set(outer);
    outcome
}

/// Runs one call into another crate's parser, and makes its panic an error.
pub fn contain_panic<T>(kind: ErrorKind, parse: impl FnOnce() -> Result<T>) -> Result<T> {
    catching(true, parse).unwrap_or_else(|panic| match panic.downcast() {
        Ok(bug) => {
            let Bug(panic) = *bug;
            resume_unwind(panic)
        }
        Err(panic) => {
            let message = panic.downcast_ref::<String>().map(String::as_str);
            let message = message.or(panic.downcast_ref::<&str>().copied());
            let details = message.unwrap_or("no details");
            Err(Error::new(
                kind,
                format!("the content is damaged ({details})"),
            ))
        }
    })
}

/// Runs code of ours that a parser calls back, so that [`contain_panic`] lets its panic pass.
#[cfg(any(test, feature = "runner"))]
pub(crate) fn called_back<T>(ours: impl FnOnce() -> T) -> T {
    catching(false, ours).unwrap_or_else(|panic| resume_unwind(Box::new(Bug(panic))))
}

/// Keeps a panic off stderr if it is about to become an error, which says the same.
pub(crate) fn hide_contained_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !IS_IN_PARSER.get() {
            report(panic);
        }
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parsers_panic_is_an_error_and_ours_is_not() {
        let theirs = contain_panic::<()>(ErrorKind::Data, || panic!("theirs"));
        assert!(theirs.unwrap_err().cause().contains("damaged (theirs)"));

        let ours = || contain_panic::<()>(ErrorKind::Data, || called_back(|| panic!("ours")));
        assert_eq!(
            catch_unwind(ours).unwrap_err().downcast_ref(),
            Some(&"ours")
        );
    }
}
