//! The OpenCL program for one call of a device function: each work-item runs it for one item of a batch.

use super::source::{Body, Needs};
use super::tracer::{Function, GLOBAL, Tracer};
use super::types::{Data, Type};
use std::fmt::Write;

pub(super) const ENTRY: &str = "run";
/// Of all an item's loops. One that is past an exit may never end, and a batch can't be interrupted. So at this many it is left
/// to the CPU, as are the items of its batch that have yet to begin.
const MOST_STEPS: u64 = 1 << 25;

/// Its parameters are the number of items and of the launch, the output, the number of the last launch that was stopped, and
/// then each argument's values and ends. The output has the results, and then whether each has given up.
pub(super) struct Translation {
    pub text: String,
    pub needs: Needs,
    pub item_bytes: usize,
    pub result_bytes: usize,
}

pub(super) fn translate<F: Function>(are_outer: &[bool]) -> Result<Translation, String> {
    let (tracer, mut parameters, mut arguments) = (Tracer::default(), String::new(), Vec::new());
    // It doesn't compile on a device that lays a value out in another way.
    let in_memory = |ty: &Type| {
        let name = tracer.name_of(ty);
        tracer.line(&format!("{{ typedef char same_layout[sizeof({name}) == {} ? 1 : -1]; }}", ty.layout().0));
        name
    };
    tracer.source.borrow_mut().bodies.push(Body::default());
    for (at, (ty, &is_outer)) in F::parameters().into_iter().zip(are_outer).enumerate() {
        let (nth, element) =
            (if is_outer { "0" } else { "item" }, if let Type::Slice(element) = &ty { element } else { &ty });
        let _ =
            write!(parameters, ", __global const {}* values{at}, __global const ulong* ends{at}", in_memory(element));
        arguments.push(match ty {
            Type::Slice(_) => {
                let slice = tracer.declared(ty);
                tracer.line(&format!(
                    "{{ ulong start = {nth} == 0 ? 0 : ends{at}[{nth} - 1]; \
                     {0}.e = values{at} + start; {0}.length = ends{at}[{nth}] - start; }}",
                    tracer.text(slice)
                ));
                slice
            }
            _ => tracer.lying_in(GLOBAL, ty, format!("values{at}[{nth}]")),
        });
    }
    let (result, output) = (tracer.text(tracer.call::<F>(F::id(), &arguments)), in_memory(&F::Output::ty()));
    let unit = tracer.name_of(&<()>::ty());
    let mut source = tracer.source.take();
    let (Body { declarations, statements }, needs) = (std::mem::take(source.body()), source.needs);
    let doubles = if needs.f64 { "#pragma OPENCL EXTENSION cl_khr_fp64 : enable" } else { "" };
    let text = format!(
        "#pragma OPENCL FP_CONTRACT OFF\n{doubles}\n{}\
         __kernel void {ENTRY}(uint items, uint launch, __global {output}* results, volatile __global uint* stopped{parameters}) {{\n\
         size_t item = get_global_id(0);\nif (item >= items) return;\nuchar flag = *stopped == launch;\nuchar* has_given_up = &flag;\n\
         long steps = {MOST_STEPS};\nlong* steps_left = &steps;\n{unit} nothing = {{0}};\n\
         {declarations}if (flag) goto give_up;\n{statements}results[item] = {result};\n\
         give_up: ((__global uchar*)(results + items))[item] = flag;\nif (steps <= 0) *stopped = launch;\n}}\n",
        source.text
    );
    let own = F::parameters().into_iter().zip(are_outer).filter(|(_, is_outer)| !**is_outer);
    let result_bytes = F::Output::ty().layout().0;
    let item_bytes = own.fold(result_bytes, |bytes, (ty, _)| bytes.saturating_add(ty.layout().0));
    source.obstacle.map_or(Ok(Translation { text, needs, item_bytes, result_bytes }), Err)
}
