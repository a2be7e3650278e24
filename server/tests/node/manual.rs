//! Keeps the manual and the module order true.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

#[test]
fn the_command_reference_is_that_of_the_table() {
    const START: &str = "<!-- Generated from the command table: ROOSTDB_BLESS=1 cargo test -->\n";
    let path = in_repository("docs/commands.md");
    let page = fs::read_to_string(&path).unwrap();
    let wanted = format!(
        "{}{START}{}",
        page.split(START).next().unwrap(),
        roostdb_protocol::command::help::reference()
    );
    if std::env::var_os("ROOSTDB_BLESS").is_some() {
        fs::write(&path, &wanted).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == wanted, "run the tests with ROOSTDB_BLESS=1");
}

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => {
            Vec::from_iter([path.with_extension("rs")].into_iter().filter(|path| path.is_file()))
        }
    }
}

/// The modules that `code` names in `crate::a` and in `crate::{a::x, b}`.
fn imports(code: &str) -> Vec<String> {
    let mut modules = Vec::new();
    for path in code.split("crate::").skip(1) {
        let (mut depth, mut outermost) = (0, String::new());
        for letter in path.chars() {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            match letter {
                ':' | ';' | '}' if depth == 0 => break,
                _ if depth <= 1 => outermost.push(letter),
                _ => {}
            }
        }
        let first_word = |item: &str| {
            item.trim_start_matches(['{', ' ', '\n']).split(':').next().map(String::from)
        };
        modules.extend(outermost.split(',').filter_map(first_word));
    }
    modules
}

#[test]
fn a_module_imports_only_those_below_it() {
    assert_eq!(imports("use crate::{a::{x, y}, b}; crate::c::z()"), ["a", "b", "c"]);
    let lib = fs::read_to_string(in_repository("server/src/lib.rs")).unwrap();
    let rows = lib.lines().filter_map(|line| line.strip_prefix("//! | [`")?.split('`').next());
    let order = Vec::from_iter(rows);
    assert_eq!(order.len(), lib.matches("pub mod ").count());
    for (nth, &module) in order.iter().enumerate() {
        for path in sources(in_repository("server/src").join(module)) {
            let code = fs::read_to_string(&path).unwrap();
            let upward =
                imports(&code).into_iter().find(|import| order[..nth].contains(&&import[..]));
            assert_eq!(upward, None, "{}", path.display());
            let fenced = [
                ("openraft::", module == "raft"),
                ("bincode::", module == "codec"),
                ("tokio::", module != "store"),
            ];
            for (library, is_allowed) in fenced {
                assert!(is_allowed || !code.contains(library), "{library} in {}", path.display());
            }
        }
    }
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let docs = fs::read_dir(in_repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain([in_repository("README.md")]).filter(|path| path.extension() == Some("md".as_ref()))
}

/// An exchange is a block that starts with a typed line. Each is played on an empty node.
#[test]
fn every_exchange_in_the_manual_is_real() {
    let mut played = Vec::new();
    for page in pages() {
        for block in fs::read_to_string(&page).unwrap().split("```text\n> ").skip(1) {
            let exchange = format!("> {}", block.split("```").next().unwrap());
            let (typed, shown): (Vec<_>, Vec<_>) =
                exchange.lines().partition(|line| line.starts_with("> "));
            let node = crate::common::Node::start(&[]);
            let mut conn = node.connect();
            conn.send("HELLO TEXT\r\n");
            typed.iter().for_each(|line| conn.send(format!("{}\r\n", &line[2..])));
            conn.0.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
            assert_eq!(Vec::from_iter(conn.rest().lines().skip(1)), shown, "{}", page.display());
            played.push(page.clone());
        }
    }
    assert!(played.contains(&in_repository("README.md")));
}

#[test]
fn every_link_between_pages_leads_to_a_file() {
    for page in pages() {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            let is_there =
                target.starts_with("https:") || page.parent().unwrap().join(target).exists();
            assert!(is_there, "{target} in {}", page.display());
        }
    }
}
