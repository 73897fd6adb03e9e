//! The parsed languages, and what their nodes are to Sluice.

use std::sync::OnceLock;

use super::definitions::Kind::{self, *};
use crate::text::language::Language;

type Nodes = &'static [(Kind, &'static str)];

const RUST: Nodes = &[
    (Function, "function_item function_signature_item"),
    (Type, "struct_item enum_item union_item type_item associated_type"),
    (Interface, "trait_item"),
    (Implementation, "impl_item"),
    (Module, "mod_item"),
    (Constant, "const_item static_item"),
    (Macro, "macro_definition"),
    (Field, "field_declaration enum_variant"),
];
const PYTHON: Nodes = &[
    (Function, "function_definition"),
    (Class, "class_definition"),
    (Type, "type_alias_statement"),
    (Constant, "assignment"),
];
/// JavaScript and TypeScript. A constant whose value is a function counts as a function.
const SCRIPT: Nodes = &[
    (Function, "function_declaration generator_function_declaration function_signature method_definition"),
    (Function, "method_signature abstract_method_signature"),
    (Class, "class_declaration abstract_class_declaration"),
    (Interface, "interface_declaration"),
    (Type, "type_alias_declaration enum_declaration"),
    (Module, "internal_module"),
    (Constant, "variable_declarator assignment_expression pair field_definition public_field_definition"),
    (Field, "property_signature enum_assignment"),
];
const GO: Nodes = &[
    (Function, "function_declaration method_elem"),
    (Method, "method_declaration"),
    (Type, "type_spec type_alias"),
    (Constant, "const_spec var_spec"),
    (Field, "field_declaration"),
];
/// Java, C# and PHP, whose grammars agree on most names.
const CLASSES: Nodes = &[
    (Function, "method_declaration constructor_declaration function_definition"),
    (Function, "annotation_type_element_declaration compact_constructor_declaration local_function_statement"),
    (Class, "class_declaration record_declaration"),
    (Interface, "interface_declaration annotation_type_declaration trait_declaration"),
    (Type, "enum_declaration struct_declaration delegate_declaration"),
    (Module, "namespace_declaration namespace_definition"),
    (Constant, "const_element"),
    (Field, "variable_declarator property_element enum_constant enum_member_declaration enum_case"),
];
const C_SHARP: Nodes = &[
    (Function, "property_declaration event_declaration indexer_declaration"),
    (Function, "operator_declaration conversion_operator_declaration"),
];
/// C and C++.
const C: Nodes = &[
    (Function, "function_definition"),
    (Class, "class_specifier"),
    (Type, "struct_specifier union_specifier enum_specifier type_definition alias_declaration concept_definition"),
    (Module, "namespace_definition"),
    (Macro, "preproc_def preproc_function_def"),
    (Field, "declaration field_declaration enumerator"),
];
const RUBY: Nodes =
    &[(Function, "method singleton_method alias"), (Class, "class"), (Module, "module"), (Constant, "assignment")];
const KOTLIN: Nodes = &[
    (Function, "function_declaration secondary_constructor"),
    (Class, "class_declaration object_declaration"),
    (Type, "type_alias"),
    (Constant, "property_declaration"),
    (Field, "enum_entry class_parameter"),
];
const SWIFT: Nodes = &[
    (Function, "function_declaration protocol_function_declaration init_declaration deinit_declaration"),
    (Function, "subscript_declaration"),
    (Class, "class_declaration"),
    (Interface, "protocol_declaration"),
    (Type, "typealias_declaration associatedtype_declaration"),
    (Macro, "macro_declaration"),
    (Constant, "property_declaration"),
    (Field, "protocol_property_declaration enum_entry"),
];
const SCALA: Nodes = &[
    (Function, "function_definition function_declaration"),
    (Class, "class_definition object_definition"),
    (Interface, "trait_definition"),
    (Type, "type_definition enum_definition"),
    (Module, "package_object"),
    (Constant, "val_definition var_definition given_definition"),
    (Field, "val_declaration var_declaration class_parameter simple_enum_case full_enum_case"),
];
const DART: Nodes = &[
    (Function, "function_declaration getter_declaration setter_declaration local_function_declaration"),
    (Function, "method_declaration declaration external_function_declaration"),
    (Class, "class_declaration extension_type_declaration"),
    (Interface, "mixin_declaration"),
    (Type, "type_alias enum_declaration"),
    (Implementation, "extension_declaration"),
    (Constant, "static_final_declaration initialized_identifier"),
    (Field, "enum_entry"),
];
/// Everything is a call, and its target says what it defines.
const ELIXIR: Nodes = &[(Function, "call")];
const SHELL: Nodes = &[(Function, "function_definition"), (Constant, "variable_assignment")];
const HCL: Nodes = &[(Resource, "block"), (Constant, "attribute")];
const PROTOBUF: Nodes = &[
    (Type, "message enum"),
    (Interface, "service"),
    (Function, "rpc"),
    (Field, "field map_field oneof_field enum_field"),
];

/// What is the same in every grammar that has it.
const PARTS: [(Part, &str); 8] = [
    (
        Part::Wrapper,
        "decorated_definition export_statement template_declaration lexical_declaration variable_declaration \
         expression_statement type_declaration const_declaration var_declaration ambient_declaration field_declaration \
         member_declaration top_level_variable_declaration static_final_declaration_list initialized_identifier_list \
         declaration_command property_declaration event_field_declaration",
    ),
    (
        Part::Closure,
        "arrow_function function_expression generator_function func_literal lambda_literal lambda_expression \
         closure_expression anonymous_initializer static_initializer global_statement",
    ),
    (
        Part::Prose,
        "comment line_comment block_comment multiline_comment documentation_comment html_comment hash_bang_line \
         string string_literal template_string raw_string_literal interpreted_string_literal verbatim_string_literal \
         interpolated_string_expression line_string_literal multi_line_string_literal multiline_string_literal \
         encapsed_string heredoc nowdoc heredoc_body heredoc_template quoted_template string_lit raw_string \
         ansi_c_string system_lib_string string_array charlist sigil char_literal character_literal rune_literal regex \
         regex_literal jsx_text text uninterpreted",
    ),
    (
        Part::Interpolation,
        "interpolation template_substitution string_interpolation interpolated_expression template_interpolation \
         template_directive expansion simple_expansion command_substitution member_call_expression \
         member_access_expression template_type",
    ),
    (
        Part::Import,
        "import_statement import_from_statement future_import_statement use_declaration extern_crate_declaration \
         import_spec preproc_include import_declaration using_directive namespace_use_declaration require_expression \
         require_once_expression include_expression include_once_expression import library_import library_export \
         part_directive",
    ),
    (Part::Call, "call_expression call command"),
    (Part::Unread, "macro_invocation"),
    (
        Part::Expression,
        "arguments argument_list attribute binary_expression binary_operator boolean_operator comparison_operator \
         expression_list field_expression selector_expression member_expression method_invocation invocation_expression \
         parenthesized_expression unary_expression return_statement let_declaration short_var_declaration \
         assignment_statement local_variable_declaration local_declaration_statement parameters formal_parameters \
         parameter_list type_annotation generic_type type_arguments type_parameters match_arm keyed_element subscript \
         function_declarator attribute_item scoped_identifier object_creation_expression",
    ),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Defines(Kind),
    /// It holds a definition and begins before it, as `export` or a decorator does.
    Wrapper,
    /// A function with no name.
    Closure,
    /// A comment or a string.
    Prose,
    /// Code inside a string.
    Interpolation,
    Import,
    /// An expression that may be an import, as `require("cart")` is.
    Call,
    /// The grammar does not say what is defined in it.
    Unread,
    /// It defines nothing, unless it holds a block.
    Expression,
    /// A keyword or a mark.
    Token,
    Other,
}

pub struct Grammar {
    pub name: &'static str,
    pub language: tree_sitter::Language,
    /// Whether it reads the scripts of a page, and not the whole file.
    pub is_in_markup: bool,
    parts: Vec<Part>,
}

/// By its name, or for a script with no ending by its first line.
pub fn language(path: &str, text: &str) -> Option<Language> {
    Language::of_path(path).or_else(|| {
        let mut words = text.strip_prefix("#!")?.lines().next()?.split([' ', '/']);
        words.find_map(|word| match word.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.') {
            "sh" | "bash" | "dash" | "ksh" | "zsh" | "bats" => Language::named("shell"),
            name @ ("python" | "node" | "ruby" | "php" | "perl" | "lua" | "elixir") => Language::named(name),
            _ => None,
        })
    })
}

/// Whether the file's language has a grammar.
pub fn is_parsed(path: &str) -> bool {
    is_sql(path) || Grammar::of(path, "").is_some()
}

pub fn is_sql(path: &str) -> bool {
    Language::of_path(path).is_some_and(|language| language.name() == "SQL")
}

impl Grammar {
    pub fn of(path: &str, text: &str) -> Option<&'static Self> {
        let name = language(path, text)?.name();
        macro_rules! once {
            ($language:expr, $($nodes:expr),+) => {{
                static GRAMMAR: OnceLock<Grammar> = OnceLock::new();
                GRAMMAR.get_or_init(|| Self::new(name, $language.into(), &[$($nodes),+].concat()))
            }};
        }
        Some(match name {
            "Rust" => once!(tree_sitter_rust::LANGUAGE, RUST),
            "Python" => once!(tree_sitter_python::LANGUAGE, PYTHON),
            "JavaScript" => once!(tree_sitter_javascript::LANGUAGE, SCRIPT),
            "TypeScript" if path.ends_with('x') => once!(tree_sitter_typescript::LANGUAGE_TSX, SCRIPT),
            "TypeScript" => once!(tree_sitter_typescript::LANGUAGE_TYPESCRIPT, SCRIPT),
            "Vue" | "Svelte" => once!(tree_sitter_typescript::LANGUAGE_TYPESCRIPT, SCRIPT),
            "Go" => once!(tree_sitter_go::LANGUAGE, GO),
            "Java" => once!(tree_sitter_java::LANGUAGE, CLASSES),
            "C#" => once!(tree_sitter_c_sharp::LANGUAGE, CLASSES, C_SHARP),
            "PHP" => once!(tree_sitter_php::LANGUAGE_PHP, CLASSES),
            "C" if !path.ends_with(".h") => once!(tree_sitter_c::LANGUAGE, C),
            // A header may be either, and the C++ grammar reads both.
            "C" | "C++" => once!(tree_sitter_cpp::LANGUAGE, C),
            "Ruby" => once!(tree_sitter_ruby::LANGUAGE, RUBY),
            "Kotlin" => once!(tree_sitter_kotlin_ng::LANGUAGE, KOTLIN),
            "Swift" => once!(tree_sitter_swift::LANGUAGE, SWIFT),
            "Scala" => once!(tree_sitter_scala::LANGUAGE, SCALA),
            "Dart" => once!(tree_sitter_dart::LANGUAGE, DART),
            "Elixir" => once!(tree_sitter_elixir::LANGUAGE, ELIXIR),
            "Shell" if !path.ends_with(".fish") => once!(tree_sitter_bash::LANGUAGE, SHELL),
            "HCL" => once!(tree_sitter_hcl::LANGUAGE, HCL),
            "Protocol Buffer" => once!(tree_sitter_proto::LANGUAGE, PROTOBUF),
            _ => return None,
        })
    }

    fn new(name: &'static str, language: tree_sitter::Language, nodes: &[(Kind, &'static str)]) -> Self {
        let listed = nodes.iter().map(|&(kind, names)| (Part::Defines(kind), names)).chain(PARTS);
        let part = |id: u16| {
            let node = language.node_kind_for_id(id).unwrap_or_default();
            let found = listed.clone().find(|(_, names)| names.split_whitespace().any(|it| it == node));
            if language.node_kind_is_named(id) { found.map_or(Part::Other, |(part, _)| part) } else { Part::Token }
        };
        let parts = (0..language.node_kind_count() as u16).map(part).collect();
        Self { name, language, is_in_markup: matches!(name, "Vue" | "Svelte"), parts }
    }

    pub fn is_c(&self) -> bool {
        matches!(self.name, "C" | "C++")
    }

    /// An error has a number past all others.
    pub fn part(&self, node: tree_sitter::Node) -> Part {
        self.parts.get(usize::from(node.kind_id())).copied().unwrap_or(Part::Unread)
    }
}
