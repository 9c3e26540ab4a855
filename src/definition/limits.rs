//! Every bound of the language. `docs/reference/definitions.md` states them for users.
//!
//! Time and memory share one unit, the step: an operation, an element or [`STEP_BYTES`] of text.
//! Nothing is built without paying for it, so a bound on steps is also a bound on memory.

/// Bytes of text that count as one step.
pub const STEP_BYTES: usize = 64;
/// Steps of one expression.
pub const EXPRESSION_STEPS: usize = 250_000;
/// Steps of one instance in one member, nested definitions and output included.
pub const EVALUATION_STEPS: usize = 1_000_000;
/// Size, in steps, of one computed value and of one rendered object.
pub const VALUE_SIZE: usize = 100_000;
/// Levels of lists and maps in a value or a template.
pub const VALUE_DEPTH: usize = 100;

/// Bytes of one expression.
pub const EXPRESSION_BYTES: usize = 8 * 1024;
/// Levels of operators, calls and brackets in one expression.
pub const EXPRESSION_DEPTH: usize = 64;
/// The generated parser needs megabytes of stack for a deep expression. Only touched pages count.
pub const PARSER_STACK: usize = 64 << 20;
/// Bytes of all expressions of one definition or template.
pub const TOTAL_EXPRESSION_BYTES: usize = 128 * 1024;
/// Literal regular expressions of one definition or template, and patterns of one schema.
pub const PATTERNS: usize = 100;
/// Bytes of one regular expression.
pub const PATTERN_BYTES: usize = 1024;

/// Resources of one definition, those of nested definitions included.
pub const RESOURCES: usize = 500;
/// Levels of definitions inside definitions.
pub const NESTING: usize = 8;
/// Iterators of one `forEach`.
pub const ITERATORS: usize = 10;
/// Objects of one `forEach`.
pub const COLLECTION: usize = 1000;
/// Objects of one instance in one member.
pub const OBJECTS: usize = 5000;

/// Levels of mappings, lists and maps in a schema.
pub const SCHEMA_DEPTH: usize = 16;
/// Size, in steps, of a schema with its named types written out.
pub const SCHEMA_SIZE: usize = 20_000;

/// The warnings that a definition keeps.
pub const WARNINGS: usize = 5;
