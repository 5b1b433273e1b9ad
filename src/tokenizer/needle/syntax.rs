//! Reads a pattern in Oniguruma's own syntax with `regex-syntax`, if it has only what both take to mean the same.

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{
    self, AssertionKind, Ast, ClassPerlKind, ClassSetItem, ClassUnicodeKind, ErrorKind, Flag,
    FlagsItemKind, GroupKind, HexLiteralKind, LiteralKind, RepetitionKind, RepetitionRange,
};
use regex_syntax::hir::translate::TranslatorBuilder;
use regex_syntax::hir::{ClassUnicode, Hir};

use super::sets;

/// `regex-syntax` has no look-around, so each becomes a group whose name starts with one of these.
pub(super) const AHEAD: &str = "ahead";
pub(super) const BEHIND: &str = "behind";

const MOST_BYTES: usize = 16 << 10;
/// The pattern is parsed again for each.
const MOST_LOOK_AROUNDS: usize = 32;
/// No text holds a surrogate, and `regex-syntax` has no table of them.
const SURROGATES: &str = r"\p{Cs}";
/// One of the two engines has these in `\w`.
const DOUBTFUL_IN_WORDS: &str = "²³¹¼½¾\u{200c}\u{200d}";
/// Without regard to case, Oniguruma takes each of these for several ASCII letters.
const LIGATURES: &str = "ßẞﬀﬁﬂﬃﬄﬅﬆ";

pub(super) struct Parsed {
    pub hir: Hir,
    /// Oniguruma may treat these characters otherwise than `hir` says.
    pub doubtful: ClassUnicode,
}

/// The characters that either engine counts as part of a word.
pub(super) fn word_characters() -> ClassUnicode {
    sets::union(&sets::parse(r"\w"), &sets::of(DOUBTFUL_IN_WORDS.chars()))
}

pub(super) fn parse(pattern: &str) -> Option<Parsed> {
    let is_ambiguous = pattern.contains("--") || pattern.contains(&format!(r"\{SURROGATES}"));
    if pattern.len() > MOST_BYTES || is_ambiguous {
        return None;
    }
    let mut source = pattern.replace(SURROGATES, r"\P{Any}");
    let mut look_arounds = 0;
    let ast = loop {
        match Parser::new().parse(&source) {
            Ok(ast) => break ast,
            Err(error)
                if *error.kind() == ErrorKind::UnsupportedLookAround
                    && look_arounds < MOST_LOOK_AROUNDS =>
            {
                look_arounds += 1;
                let opening = error.span().start.offset..error.span().end.offset;
                let is_behind = source[opening.clone()].contains('<');
                let direction = if is_behind { BEHIND } else { AHEAD };
                let group = format!("(?P<{direction}{}>", opening.start);
                source.replace_range(opening, &group);
            }
            Err(_) => return None,
        }
    };
    let checker = Checker {
        source: &source,
        caseless_groups: 0,
        doubtful: ClassUnicode::empty(),
    };
    let doubtful = ast::visit(&ast, checker).ok()?;
    let hir = TranslatorBuilder::new()
        .multi_line(true)
        .build()
        .translate(&source, &ast);
    Some(Parsed {
        hir: hir.ok()?,
        doubtful,
    })
}

/// The pattern has something that the engines may read in different ways.
struct Foreign;

fn require(is_shared: bool) -> Result<(), Foreign> {
    is_shared.then_some(()).ok_or(Foreign)
}

struct Checker<'a> {
    source: &'a str,
    /// Those that are open. They may hold nothing but ASCII.
    caseless_groups: usize,
    doubtful: ClassUnicode,
}

fn is_caseless(ast: &Ast) -> bool {
    matches!(ast, Ast::Group(group) if group.flags().is_some_and(|flags| !flags.items.is_empty()))
}

impl Checker<'_> {
    fn literal(&mut self, literal: &ast::Literal) -> Result<(), Foreign> {
        require(literal.c.is_ascii() || self.caseless_groups == 0)?;
        match literal.kind {
            // To Oniguruma this is a byte, and not a character.
            LiteralKind::HexFixed(HexLiteralKind::X) if !literal.c.is_ascii() => {
                self.doubtful.union(&sets::between('\u{80}', '\u{bf}'));
                require(literal.c <= '\u{bf}')
            }
            LiteralKind::HexFixed(HexLiteralKind::UnicodeLong)
            | LiteralKind::HexBrace(HexLiteralKind::UnicodeShort | HexLiteralKind::UnicodeLong) => {
                Err(Foreign)
            }
            _ => Ok(()),
        }
    }

    fn perl_class(&mut self, class: &ast::ClassPerl) -> Result<(), Foreign> {
        if class.kind == ClassPerlKind::Word {
            self.doubtful.union(&sets::of(DOUBTFUL_IN_WORDS.chars()));
        }
        require(self.caseless_groups == 0)
    }

    /// Takes the general categories and the scripts.
    fn property(&self, class: &ast::ClassUnicode) -> Result<(), Foreign> {
        let ClassUnicodeKind::Named(name) = &class.kind else {
            return Err(Foreign);
        };
        let is_value_of =
            |property| regex_syntax::parse(&format!(r"\p{{{property}={name}}}")).is_ok();
        require(self.caseless_groups == 0 && (is_value_of("gc") || is_value_of("sc")))
    }

    fn repetition(&self, repetition: &ast::Repetition) -> Result<(), Foreign> {
        let span = repetition.op.span;
        let has_space =
            self.source[span.start.offset..span.end.offset].contains(char::is_whitespace);
        // To Oniguruma `{2}?` is optional, and not lazy.
        let is_exact = matches!(
            repetition.op.kind,
            RepetitionKind::Range(RepetitionRange::Exactly(_))
        );
        // Of two signs in a row, only a last `+` that makes the first possessive is read alike.
        let is_stacked_oddly = match &*repetition.ast {
            Ast::Repetition(inner) => {
                let is_once = matches!(
                    inner.op.kind,
                    RepetitionKind::Range(
                        RepetitionRange::Exactly(1) | RepetitionRange::Bounded(1, 1)
                    )
                );
                is_once || repetition.op.kind != RepetitionKind::OneOrMore || !repetition.greedy
            }
            _ => false,
        };
        require(!has_space && !is_stacked_oddly && (repetition.greedy || !is_exact))
    }
}

impl ast::Visitor for Checker<'_> {
    type Output = ClassUnicode;
    type Err = Foreign;

    fn finish(self) -> Result<ClassUnicode, Foreign> {
        Ok(self.doubtful)
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), Foreign> {
        use AssertionKind::{
            EndLine, EndText, NotWordBoundary, StartLine, StartText, WordBoundary,
        };
        if is_caseless(ast) {
            self.caseless_groups += 1;
            self.doubtful.union(&sets::of(LIGATURES.chars()));
        }
        match ast {
            Ast::Empty(_) | Ast::Dot(_) | Ast::Alternation(_) | Ast::Concat(_) => Ok(()),
            Ast::Flags(_) => Err(Foreign),
            Ast::Literal(literal) => self.literal(literal),
            Ast::Assertion(assertion) => require(matches!(
                assertion.kind,
                StartLine | EndLine | StartText | EndText | WordBoundary | NotWordBoundary
            )),
            Ast::ClassUnicode(class) => self.property(class),
            Ast::ClassPerl(class) => self.perl_class(class),
            Ast::ClassBracketed(class) => require(!class.negated || self.caseless_groups == 0),
            Ast::Repetition(repetition) => self.repetition(repetition),
            Ast::Group(group) => require(match &group.kind {
                GroupKind::CaptureIndex(_) => true,
                GroupKind::CaptureName { starts_with_p, .. } => *starts_with_p,
                GroupKind::NonCapturing(flags) => {
                    let caseless = FlagsItemKind::Flag(Flag::CaseInsensitive);
                    flags.items.iter().all(|item| item.kind == caseless)
                }
            }),
        }
    }

    fn visit_post(&mut self, ast: &Ast) -> Result<(), Foreign> {
        self.caseless_groups -= usize::from(is_caseless(ast));
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Foreign> {
        match item {
            ClassSetItem::Empty(_) | ClassSetItem::Union(_) => Ok(()),
            // In `[]-a]` Oniguruma sees a range.
            ClassSetItem::Literal(ast::Literal {
                c: ']',
                kind: LiteralKind::Verbatim,
                ..
            }) => Err(Foreign),
            ClassSetItem::Literal(literal) => self.literal(literal),
            ClassSetItem::Range(range) => self.literal(&range.start).and(self.literal(&range.end)),
            ClassSetItem::Unicode(class) => self.property(class),
            ClassSetItem::Perl(class) => self.perl_class(class),
            ClassSetItem::Ascii(_) | ClassSetItem::Bracketed(_) => Err(Foreign),
        }
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ast::ClassSetBinaryOp) -> Result<(), Foreign> {
        Err(Foreign)
    }
}
