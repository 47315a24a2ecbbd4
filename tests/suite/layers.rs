//! The source's shape: no files import each other in a circle, and only `load` names a family.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::Visit;

/// A module's path from the crate's root, or a path as it is written.
type Names = Vec<String>;

/// The paths that a file writes, outside its tests.
#[derive(Default)]
struct Source {
    /// What each `use` brings in, by its name here.
    imports: BTreeMap<String, Names>,
    /// Paths in code and private imports. A `pub use` only passes a name on.
    mentions: Vec<Names>,
}

impl Source {
    fn import(&mut self, tree: &syn::UseTree, prefix: &[String]) {
        let joined = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            syn::UseTree::Path(path) => self.import(&path.tree, &joined(&path.ident)),
            syn::UseTree::Group(group) => group.items.iter().for_each(|tree| self.import(tree, prefix)),
            syn::UseTree::Name(name) => _ = self.imports.insert(name.ident.to_string(), joined(&name.ident)),
            syn::UseTree::Rename(name) => {
                _ = self.imports.insert(name.rename.to_string(), joined(&name.ident))
            }
            syn::UseTree::Glob(_) => {}
        }
    }
}

impl Visit<'_> for Source {
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let mut own = Self::default();
        own.import(&item.tree, &[]);
        if let syn::Visibility::Inherited = item.vis {
            self.mentions.extend(own.imports.values().cloned());
        }
        self.imports.extend(own.imports);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names = Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string()));
        if names.len() > 1 || self.imports.contains_key(&names[0]) {
            self.mentions.push(names);
        }
        syn::visit::visit_path(self, path);
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    all.filter(|path| {
        path.extension().is_some_and(|rs| rs == "rs") && !path.to_string_lossy().ends_with("tests.rs")
    })
    .collect()
}

/// The module that defines what `path` names in the module `from`, if that is one of ours.
fn resolve(sources: &BTreeMap<Names, Source>, from: &Names, path: &[String]) -> Option<Names> {
    let mut module = from.clone();
    for (i, name) in path.iter().enumerate() {
        let child = [&module[..], std::slice::from_ref(name)].concat();
        match name.as_str() {
            "crate" => module.clear(),
            "super" => _ = module.pop(),
            "self" => {}
            _ if sources.contains_key(&child) => module = child,
            _ => {
                return match sources[&module].imports.get(name).filter(|import| import[0] != *name) {
                    Some(import) => resolve(sources, &module, &[&import[..], &path[i + 1..]].concat()),
                    None => (i > 0).then_some(module),
                };
            }
        }
    }
    Some(module)
}

/// For each file of `src`, the others that it uses.
fn dependencies() -> BTreeMap<String, BTreeSet<String>> {
    let mut sources = BTreeMap::new();
    for file in files(Path::new("src")).into_iter().filter(|file| !file.ends_with("main.rs")) {
        let mut module = Vec::from_iter(
            file.with_extension("").iter().skip(1).map(|name| name.to_string_lossy().into_owned()),
        );
        module.retain(|name| !["mod", "lib"].contains(&name.as_str()));
        let mut source = Source::default();
        source.visit_file(&syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap());
        sources.insert(module, source);
    }
    let of_module = |(module, source): (&Names, &Source)| {
        let used = source.mentions.iter().filter_map(|path| resolve(&sources, module, path));
        (module.join("/"), used.filter(|used| used != module).map(|used| used.join("/")).collect())
    };
    sources.iter().map(of_module).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut remaining = dependencies();
    assert!(remaining["engine/job"].contains("audio/reader"), "imports are not followed");
    // What is left is the circles, and the files that use them.
    while let Some((leaf, _)) =
        remaining.iter().find(|(_, used)| used.iter().all(|used| !remaining.contains_key(used)))
    {
        remaining.remove(&leaf.clone());
    }
    assert_eq!(Vec::from_iter(remaining.keys()), [""; 0]);
}

#[test]
fn families_and_kernels_are_named_only_where_they_belong() {
    let is_family = |file: &str| {
        ["moonshine", "whisper", "moss", "parakeet"]
            .iter()
            .any(|name| file.starts_with(&format!("models/{name}")))
    };
    for (file, used) in dependencies() {
        let is_forbidden = |used: &&String| {
            is_family(used) && !is_family(&file) && file != "models/load"
                || file.starts_with("models") && (used.starts_with("ggml") || *used == "kernels/isa")
                || file.starts_with("gguf") && (used.starts_with("graph") || used.starts_with("kernels"))
        };
        assert_eq!(used.iter().find(is_forbidden), None, "{file}");
    }
}
