//! What is known of an option besides its value: all that the front ends need to offer it.

use super::value::{Field, Form};

/// What an option of a job decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decides {
    /// The bytes of the shards, so a plan stores it and it cannot change within a run.
    Shards,
    /// How the inputs are read. A plan stores it, and each append may have its own.
    Reading,
    /// Nothing that is written, so no plan stores it.
    Nothing,
}

/// The simplest kernel on which an option of rows has an effect. Each also takes those of the kernels before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    /// `count`, `tokenize` and `words`
    Tokens,
    Ids,
    Encode,
    Windows,
}

/// How an option appears on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flag {
    /// Under its own name.
    Usual,
    Absent,
    /// Under this name, which may repeat. Each value is one item of the list, commas and all.
    ForEachItem(&'static str),
    /// Under its own name, which may repeat. The values are joined with commas.
    Repeated,
    /// As a switch of this name, with this help, that turns it off.
    Opposite(&'static str, &'static str),
    /// As a switch whose value may follow after a space. That of any other must follow `=`.
    SpacedSwitch,
    /// With `\n` and `\t` in its value for a line end and a tab.
    WithEscapes,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Spec {
    pub name: &'static str,
    pub alias: Option<&'static str>,
    pub doc: &'static str,
    pub form: Form,
    /// `None` if the default is to be unset, off or empty.
    pub shown_default: fn() -> Option<String>,
    pub decides: Decides,
    pub reach: Reach,
    pub flag: Flag,
    /// What stands for the value in help. `None` goes by the form.
    pub placeholder: Option<&'static str>,
    /// Its flag's value is a text of the user's. After any other flag, a dash shows that the value was forgotten.
    pub may_start_with_dash: bool,
    /// Its section of the help. `None` is that of its table.
    pub heading: Option<&'static str>,
    /// Python's function names it in its signature, or spells it otherwise.
    pub is_in_signature: bool,
}

impl Spec {
    pub const fn of<T: Field>(name: &'static str, doc: &'static str) -> Self {
        Self {
            name,
            alias: None,
            doc,
            form: T::FORM,
            shown_default: || None,
            decides: Decides::Shards,
            reach: Reach::Ids,
            flag: Flag::Usual,
            placeholder: None,
            may_start_with_dash: false,
            heading: None,
            is_in_signature: false,
        }
    }

    pub const fn default(mut self, shown: fn() -> Option<String>) -> Self {
        self.shown_default = shown;
        self
    }

    pub const fn alias(mut self, name: &'static str) -> Self {
        self.alias = Some(name);
        self
    }

    pub const fn form(mut self, form: Form) -> Self {
        self.form = form;
        self
    }

    pub const fn decides(mut self, what: Decides) -> Self {
        self.decides = what;
        self
    }

    pub const fn reach(mut self, kernel: Reach) -> Self {
        self.reach = kernel;
        self
    }

    pub const fn flag(mut self, flag: Flag) -> Self {
        self.flag = flag;
        self
    }

    pub const fn placeholder(mut self, text: &'static str) -> Self {
        self.placeholder = Some(text);
        self
    }

    pub const fn any_text(mut self) -> Self {
        self.may_start_with_dash = true;
        self
    }

    pub const fn heading(mut self, text: &'static str) -> Self {
        self.heading = Some(text);
        self
    }

    pub const fn in_signature(mut self) -> Self {
        self.is_in_signature = true;
        self
    }

    /// Its name, and any alias.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        [self.name].into_iter().chain(self.alias)
    }
}
