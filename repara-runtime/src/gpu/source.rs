//! The text of an OpenCL program, as it is written.

use super::types::Type;
use std::fmt::Write;

/// Of all the functions' variables together. A device has little room for them, and says nothing when that runs out.
const MOST_PRIVATE_BYTES: usize = 32 << 10;

/// What the device must do just as the CPU does.
#[derive(Clone, Copy, Default)]
pub(super) struct Needs {
    pub f32: bool,
    pub f32_division: bool,
    pub f64: bool,
}

/// A function that is being written. Its variables are declared first, so that no jump passes a declaration.
#[derive(Default)]
pub(super) struct Body {
    pub declarations: String,
    pub statements: String,
}

#[derive(Default)]
pub(super) struct Source {
    /// The types, the constants and the functions that are complete.
    pub text: String,
    /// A caller's is before its callee's.
    pub bodies: Vec<Body>,
    pub needs: Needs,
    /// The first thing that can't be translated.
    pub obstacle: Option<String>,
    structs: Vec<Type>,
    names: usize,
    private_bytes: usize,
}

impl Source {
    pub fn fresh_number(&mut self) -> usize {
        self.names += 1;
        self.names
    }

    pub fn body(&mut self) -> &mut Body {
        self.bodies.last_mut().expect("a function is being written")
    }

    /// Declares a struct for a tuple, an array or a slice, unless that has been done.
    pub fn name_of(&mut self, ty: &Type) -> String {
        self.needs.f32 |= *ty == Type::Float { bits: 32 };
        self.needs.f64 |= *ty == Type::Float { bits: 64 };
        if let Some(known) = self.structs.iter().position(|known| known == ty) {
            return format!("s{known}");
        }
        let fields = match ty {
            Type::Tuple(fields) if fields.is_empty() => "uchar none;".to_owned(),
            Type::Tuple(fields) => (0..).zip(fields).map(|(at, ty)| format!("{} f{at};", self.name_of(ty))).collect(),
            Type::Array(element, length) => format!("{} e[{}];", self.name_of(element), length.max(&1)),
            Type::Slice(element) => format!("__global const {}* e; ulong length;", self.name_of(element)),
            _ => return ty.scalar_name().unwrap_or("uchar".to_owned()),
        };
        self.structs.push(ty.clone());
        let name = format!("s{}", self.structs.len() - 1);
        let _ = writeln!(self.text, "typedef struct {{ {fields} }} {name};");
        name
    }

    pub fn declare(&mut self, ty: &Type, name: &str) {
        self.private_bytes = self.private_bytes.saturating_add(ty.layout().0);
        if self.private_bytes > MOST_PRIVATE_BYTES {
            self.refuse(format!("its variables and their copies take more than {} kB", MOST_PRIVATE_BYTES >> 10));
        }
        let ty = self.name_of(ty);
        let _ = writeln!(self.body().declarations, "{ty} {name};");
    }

    pub fn refuse(&mut self, obstacle: String) {
        self.obstacle.get_or_insert(obstacle);
    }
}
