//! Runs the `console` blocks of Markdown pages, and compares what they print with what they show.

use std::path::Path;
use std::process::Command;

/// The commands of a page's `console` blocks, each with the lines shown after it.
fn sessions(page: &str) -> Vec<(String, Vec<&str>)> {
    let mut commands = Vec::<(String, Vec<&str>)>::new();
    let mut is_inside = false;
    let mut continues = false;
    for line in page.lines() {
        match (line.strip_prefix("$ "), commands.last_mut()) {
            _ if line.starts_with("```") => is_inside = line == "```console",
            _ if !is_inside => continue,
            (_, Some((command, _))) if continues => command.extend(["\n", line]),
            (Some(command), _) => commands.push((command.into(), Vec::new())),
            (None, last) => last.unwrap().1.push(line),
        }
        continues = commands.last().is_some_and(|(command, _)| {
            command.ends_with('\\') || command.matches('"').count() % 2 == 1
        });
    }
    commands
}

/// Runs the commands that start with the name of `binary`, a page at a time, in a folder that has
/// `examples/`. A shown line `...` stands for any lines. Gives the number of commands run.
pub fn check_pages(root: &Path, binary: &str) -> usize {
    let binary = Path::new(binary);
    let mut checked = 0;
    let name = format!("{} ", binary.file_name().unwrap().to_str().unwrap());
    let search_path = format!(
        "{}:{}",
        binary.parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    for page in std::fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")])
    {
        if page.extension().is_none_or(|extension| extension != "md") {
            continue;
        }
        let text = std::fs::read_to_string(&page).unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(root.join("examples"), folder.path().join("examples")).unwrap();
        for (command, shown) in sessions(&text)
            .into_iter()
            .filter(|(command, _)| command.starts_with(&name))
        {
            let output = Command::new("sh")
                .args(["-c", &command])
                .current_dir(&folder)
                .env("PATH", &search_path)
                .env("HF_HUB_OFFLINE", "1")
                .output()
                .unwrap();
            let printed = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
            assert!(output.status.success(), "{page:?}: {command}\n{printed}");
            let mut rest = printed.as_str();
            for stretch in shown
                .split(|line| *line == "...")
                .map(|lines| lines.join("\n"))
            {
                rest = rest
                    .split_once(&stretch)
                    .unwrap_or_else(|| {
                        panic!("{page:?}: {command}\nshows\n{stretch}\nand prints\n{printed}")
                    })
                    .1;
            }
            checked += 1;
        }
    }
    checked
}
