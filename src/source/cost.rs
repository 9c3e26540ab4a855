//! What building a source's revision will cost, as told before anything is built.

use serde_json::Value;

use crate::{
    model::{Extent, Failure, TreeLimits},
    render::check_memory,
};

/// The work of compiling an expression, and each byte of one, as bytes of trees that take as long to build.
const EXPRESSION_WORK: usize = 16 << 10;
const CODE_WORK: usize = 256;
/// The memory of a compiled expression, and of each byte of one.
const EXPRESSION_MEMORY: usize = 160;
const CODE_MEMORY: usize = 8;

#[derive(Debug, Clone, Copy)]
pub struct Cost {
    /// In bytes of trees that are built.
    pub work: usize,
    /// The memory that building takes, and that the result does.
    pub peak: usize,
    pub kept: usize,
}

impl Cost {
    /// Of a plain source's, an instance's or a definition's `spec`. One that can never fit is refused.
    pub fn of(spec: &Value, limits: TreeLimits) -> Result<Self, Failure> {
        let Extent { bytes, tree, .. } = Extent::of(spec);
        check_memory("the spec", tree, limits.source)?;
        let (mut expressions, mut code) = (0, 0);
        let mut pending = vec![if spec["expand"] == true { spec } else { &spec["health"] }];
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => {
                    expressions += text.matches("${").count();
                    let lengths = text.split("${").skip(1).map(|rest| rest.rfind('}').unwrap_or_default());
                    code += lengths.sum::<usize>();
                }
                Value::Array(items) => pending.extend(items),
                Value::Object(map) => pending.extend(map.values()),
                _ => {}
            }
        }
        let kept = bytes + expressions * EXPRESSION_MEMORY + code * CODE_MEMORY;
        Ok(Self { work: 2 * tree + expressions * EXPRESSION_WORK + code * CODE_WORK, peak: 3 * tree + kept, kept })
    }
}
