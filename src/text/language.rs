//! Which language a file is in, judged by its name.

use std::collections::HashMap;
use std::sync::LazyLock;

/// One row of [`LANGUAGES`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Language(u8);

/// What a language is used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Code,
    Prose,
    Data,
}

use Family::{Code, Data, Prose};

/// GitHub's name; the family; endings (with their dot) and whole file names; other names that people use.
const LANGUAGES: &[(&str, Family, &str, &str)] = &[
    ("Rust", Code, ".rs", ""),
    ("Python", Code, ".py .pyi .pyw", "python3"),
    ("JavaScript", Code, ".js .mjs .cjs .jsx", "node nodejs"),
    ("TypeScript", Code, ".ts .mts .cts .tsx", ""),
    ("Go", Code, ".go", "golang"),
    ("Java", Code, ".java", ""),
    ("C", Code, ".c .h", ""),
    ("C++", Code, ".cpp .cc .cxx .c++ .hpp .hh .hxx .h++ .inl .ipp .tcc .ino", ""),
    ("C#", Code, ".cs .csx", "csharp c-sharp"),
    ("Ruby", Code, ".rb .rake .gemspec .ru rakefile gemfile", ""),
    ("PHP", Code, ".php .phtml", ""),
    ("Assembly", Code, ".asm .s", ""),
    ("Astro", Code, ".astro", ""),
    ("Batchfile", Code, ".bat .cmd", "batch"),
    ("Clojure", Code, ".clj .cljs .cljc", ""),
    ("Common Lisp", Code, ".lisp", ""),
    ("Crystal", Code, ".cr", ""),
    ("CSS", Code, ".css", ""),
    ("Cuda", Code, ".cu .cuh", ""),
    ("Cython", Code, ".pyx .pxd", ""),
    ("Dart", Code, ".dart", ""),
    ("Elixir", Code, ".ex .exs", ""),
    ("Elm", Code, ".elm", ""),
    ("Emacs Lisp", Code, ".el", "elisp"),
    ("Erlang", Code, ".erl .hrl", ""),
    ("F#", Code, ".fs .fsi .fsx", "fsharp"),
    ("Fortran", Code, ".f .f90 .f95 .f03", ""),
    ("GLSL", Code, ".glsl .vert .frag", ""),
    ("GraphQL", Code, ".graphql .gql", ""),
    ("Groovy", Code, ".groovy jenkinsfile", ""),
    ("Haskell", Code, ".hs", ""),
    ("HCL", Code, ".tf .hcl .tfvars", "terraform"),
    ("Julia", Code, ".jl", ""),
    ("Jupyter Notebook", Code, ".ipynb", "jupyter notebook"),
    ("Kotlin", Code, ".kt .kts", ""),
    ("Less", Code, ".less", ""),
    ("Lua", Code, ".lua", ""),
    ("Nim", Code, ".nim", ""),
    ("Nix", Code, ".nix", ""),
    ("Objective-C", Code, ".m", "objc objectivec"),
    ("Objective-C++", Code, ".mm", "objc++"),
    ("OCaml", Code, ".ml .mli", ""),
    ("Perl", Code, ".pl .pm", ""),
    ("PowerShell", Code, ".ps1 .psm1 .psd1", "pwsh"),
    ("Protocol Buffer", Code, ".proto", "protobuf"),
    ("R", Code, ".r", ""),
    ("Scala", Code, ".scala .sc .sbt", ""),
    ("Scheme", Code, ".scm", ""),
    ("SCSS", Code, ".scss .sass", ""),
    ("Shell", Code, ".sh .bash .zsh .fish", ""),
    ("Solidity", Code, ".sol", ""),
    ("SQL", Code, ".sql", ""),
    ("Svelte", Code, ".svelte", ""),
    ("Swift", Code, ".swift", ""),
    ("Verilog", Code, ".v .sv", "systemverilog"),
    ("VHDL", Code, ".vhd .vhdl", ""),
    ("Vim Script", Code, ".vim", "viml"),
    ("Visual Basic .NET", Code, ".vb", "vb.net vbnet"),
    ("Vue", Code, ".vue", ""),
    ("Zig", Code, ".zig", ""),
    ("AsciiDoc", Prose, ".adoc .asciidoc", ""),
    ("Markdown", Prose, ".md .markdown", ""),
    ("MDX", Prose, ".mdx", ""),
    ("Org", Prose, ".org", ""),
    ("RDoc", Prose, ".rdoc", ""),
    ("reStructuredText", Prose, ".rst", ""),
    ("TeX", Prose, ".tex", "latex"),
    ("Text", Prose, ".txt readme license licence copying notice authors changelog changes news", "plaintext"),
    ("CMake", Data, ".cmake cmakelists.txt", ""),
    ("CSV", Data, ".csv .tsv", ""),
    ("Dockerfile", Data, ".dockerfile dockerfile containerfile", "docker"),
    ("Gradle", Data, ".gradle", ""),
    ("HTML", Data, ".html .htm .xhtml", ""),
    ("INI", Data, ".ini .cfg .conf .properties", ""),
    ("JSON", Data, ".json .jsonc .json5 .jsonl", ""),
    ("Makefile", Data, ".mk .mak makefile gnumakefile makefile.am", "make"),
    ("Starlark", Data, ".bzl .bazel", ""),
    ("SVG", Data, ".svg", ""),
    ("TOML", Data, ".toml", ""),
    ("XML", Data, ".xml .xsd .xsl .csproj .props .plist", ""),
    ("YAML", Data, ".yml .yaml", ""),
];

static BY_FILE: LazyLock<HashMap<&str, Language>> =
    LazyLock::new(|| Language::all().flat_map(|it| it.files().map(move |file| (file, it))).collect());

impl Language {
    pub fn of_path(path: &str) -> Option<Self> {
        let name = path.rsplit('/').next()?.to_ascii_lowercase();
        let by_ending = || BY_FILE.get(&name[name.rfind('.')?..]);
        let variant = || BY_FILE.get(name.split('.').next().filter(|stem| *stem == "dockerfile")?);
        BY_FILE.get(name.as_str()).or_else(by_ending).or_else(variant).copied()
    }

    /// By GitHub's name, another usual name or a file ending, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim().trim_start_matches('.').to_ascii_lowercase();
        let is_called = |it: &Self| {
            it.name().replace(' ', "-").eq_ignore_ascii_case(&name.replace(' ', "-"))
                || it.row().3.split_whitespace().any(|alias| alias == name)
        };
        Self::all().find(is_called).or_else(|| BY_FILE.get(format!(".{name}").as_str()).copied())
    }

    /// As GitHub spells it.
    pub fn name(self) -> &'static str {
        self.row().0
    }

    pub fn family(self) -> Family {
        self.row().1
    }

    fn all() -> impl Iterator<Item = Self> {
        (0..LANGUAGES.len() as u8).map(Self)
    }

    fn files(self) -> impl Iterator<Item = &'static str> {
        self.row().2.split_whitespace()
    }

    fn row(self) -> &'static (&'static str, Family, &'static str, &'static str) {
        &LANGUAGES[usize::from(self.0)]
    }
}

impl std::fmt::Debug for Language {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_and_names_in_any_letter_case_find_their_language() {
        for (path, typed, name) in [
            ("a.b/Main.CS", "CSharp", "C#"),
            ("x/CMakeLists.txt", "cmake", "CMake"),
            ("Dockerfile.dev", "docker", "Dockerfile"),
            ("app.tsx", " TS ", "TypeScript"),
            ("plot.ipynb", "jupyter-notebook", "Jupyter Notebook"),
        ] {
            assert_eq!(Language::of_path(path).map(Language::name), Some(name));
            assert_eq!(Language::named(typed).map(Language::name), Some(name));
        }
        assert_eq!(
            (Language::of_path("a.rs/data"), Language::named("klingon"), Language::named("")),
            (None, None, None)
        );
    }

    #[test]
    fn no_ending_belongs_to_two_languages() {
        assert_eq!(BY_FILE.len(), Language::all().flat_map(Language::files).count());
    }
}
