//! A comparison as one HTML page, with no script and nothing to fetch.

use super::report::{COLUMNS, Measures, Report};
use crate::terminal::{count, printable};

const HEAD: &str = r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Tokenizer comparison</title>
<style>
:root { color-scheme: light dark }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2rem; font-size: 1.15rem } h3 { font-size: 1rem; margin: .8rem 0 .3rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; width: 100% }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #8884; text-align: right }
tr > :first-child, .words tr > :last-child { text-align: left; overflow-wrap: anywhere }
.grid { display: grid; grid-template-columns: repeat(auto-fit, minmax(19rem, 1fr)); gap: 0 2rem }
.group { display: grid; grid-template-columns: 6rem 1fr; margin: .35rem 0; overflow-wrap: anywhere }
.bar { display: flex; gap: .4rem; align-items: center; font-size: .8rem; line-height: 1.2; white-space: nowrap }
i { display: inline-block; height: .75rem; min-width: 1px } .legend i { width: .75rem; margin: 0 .3rem 0 1rem }
code { background: #8882; padding: 0 .25rem; margin-right: .2rem; border-radius: 3px; unicode-bidi: isolate }
</style>
<h1>Tokenizer comparison</h1>
"#;

/// Okabe and Ito's colours, which people with colour blindness can tell apart.
const COLOURS: [&str; 7] = [
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442",
];

fn escape(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn swatch(tokenizer: usize, style: &str) -> String {
    format!(
        "<i style=\"background:{};{style}\"></i>",
        COLOURS[tokenizer % COLOURS.len()]
    )
}

fn table_row(tag: &str, cells: &[impl AsRef<str>]) -> String {
    format!(
        "<tr>{}</tr>\n",
        String::from_iter(
            cells
                .iter()
                .map(|cell| format!("<{tag}>{}</{tag}>", escape(cell.as_ref())))
        )
    )
}

impl Report {
    /// A self-contained page with charts and tables. Corpus text in it is escaped.
    pub fn to_html(&self) -> String {
        let legend = self
            .tokenizers
            .iter()
            .enumerate()
            .map(|(at, tokenizer)| format!("{}{}", swatch(at, ""), escape(&tokenizer.name)));
        let mut page = format!(
            "{HEAD}<p class=\"legend\">{}</p>\n<div class=\"grid\">\n",
            String::from_iter(legend)
        );
        page += &self.chart("Bytes a token", "", |measures| measures.bytes_per_token);
        page += &self.chart("Unknown tokens", "%", |measures| {
            100.0 * measures.unknown_share
        });
        page += &self.chart("Rows over the context size", "%", |measures| {
            100.0 * measures.over_context_share.unwrap_or(0.0)
        });
        page += "</div>\n<h2>Frequent words that split worst</h2>\n<div class=\"grid\">\n";
        for tokenizer in &self.tokenizers {
            page += &format!(
                "<div><h3>{}</h3><table class=\"words\">{}",
                escape(&tokenizer.name),
                table_row("th", &["word", "count", "pieces"])
            );
            for word in &tokenizer.worst_words {
                let pieces = String::from_iter(
                    word.pieces
                        .iter()
                        .map(|piece| format!("<code>{}</code> ", escape(piece))),
                );
                page += &format!(
                    "<tr><td>{}</td><td>{}</td><td>{pieces}</td></tr>\n",
                    escape(&word.word),
                    count(word.count)
                );
            }
            page += "</table></div>\n";
        }
        page += "</div>\n";
        for (title, group) in self.sections() {
            let rows =
                String::from_iter(self.table(group).iter().map(|cells| table_row("td", cells)));
            page += &format!(
                "<h2>{}</h2>\n<table>{}{rows}</table>\n",
                escape(&title),
                table_row("th", &COLUMNS)
            );
        }
        page + "</html>\n"
    }

    fn chart(&self, title: &str, unit: &str, value: fn(&Measures) -> f64) -> String {
        let groups = || [&self.all].into_iter().chain(&self.groups);
        let most = groups()
            .flat_map(|group| &group.tokenizers)
            .map(value)
            .fold(f64::MIN_POSITIVE, f64::max);
        let bar = |(at, measures): (usize, &Measures)| {
            let width = format!("width:{:.1}%", 75.0 * value(measures) / most);
            format!(
                "<div class=\"bar\">{}{:.2}{unit}</div>",
                swatch(at, &width),
                value(measures)
            )
        };
        let bars = groups().map(|group| {
            format!(
                "<div class=\"group\"><div>{}</div><div>{}</div></div>\n",
                escape(&group.name),
                String::from_iter(group.tokenizers.iter().enumerate().map(bar))
            )
        });
        format!("<div><h2>{title}</h2>\n{}</div>\n", String::from_iter(bars))
    }
}
