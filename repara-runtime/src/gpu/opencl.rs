//! All that touches the driver. An error is a clause for the profile.

#![allow(unsafe_code, reason = "the driver's calls take buffers whose sizes it doesn't check")]

use super::batch::Column;
use super::kernel::{ENTRY, Translation};
use super::source::Needs;
use crate::sys::sync::Lock;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{self, CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::ClError;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_ONLY, CL_MEM_READ_WRITE, CL_MEM_WRITE_ONLY, ClMem};
use opencl3::platform::get_platforms;
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use std::ptr::{null, null_mut};

/// Work-items in a group. Some drivers compile again for each size.
const GROUP: usize = 64;

/// An argument's values and ends, on the device. No buffer can be empty.
pub(super) struct Uploaded([Option<Buffer<u8>>; 2]);

/// What one launch at a time uses. With a queue of its own, its copying overlaps with another's computing.
struct Launcher {
    queue: CommandQueue,
    kernel: Kernel,
    launches: u32,
    stopped: Option<Buffer<u8>>,
}

/// A function that has been compiled for a device.
pub(super) struct Compiled {
    pub device_name: String,
    /// The fewest items that leave no part of the device idle.
    pub width: usize,
    /// Of an item's own arguments and its result, but for the elements of slices.
    pub item_bytes: usize,
    group: usize,
    result_bytes: usize,
    idle: Lock<Vec<Launcher>>,
    program: Program,
    context: Context,
}

fn is_gpu(device: &Device) -> bool {
    device.dev_type().is_ok_and(|kind| kind & CL_DEVICE_TYPE_GPU != 0)
}

/// GPUs come first, and among them those with memory of their own. A driver that can't list its devices has none.
fn devices(takes_any: bool) -> Vec<Device> {
    let kind = if takes_any { CL_DEVICE_TYPE_ALL } else { CL_DEVICE_TYPE_GPU };
    let platforms = get_platforms().unwrap_or_default();
    let ids = platforms.iter().flat_map(|platform| platform.get_devices(kind).unwrap_or_default());
    let mut all = Vec::from_iter(ids.map(Device::new));
    all.sort_by_key(|device| (!is_gpu(device), device.host_unified_memory().ok()));
    all
}

/// What a device with these figures for `f32` and `f64` lacks.
fn lack(needs: Needs, [single, double]: [u64; 2]) -> Option<&'static str> {
    let exact = device::CL_FP_DENORM | device::CL_FP_INF_NAN | device::CL_FP_ROUND_TO_NEAREST;
    let lacks = [
        (needs.f64 && double & exact != exact, "`f64`"),
        (needs.f32 && single & exact != exact, "`f32` with subnormal numbers"),
        (needs.f32_division && single & device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT == 0, "exact division of `f32`"),
    ];
    lacks.into_iter().find_map(|(is_lacking, what)| is_lacking.then_some(what))
}

impl Compiled {
    /// For the first device that can run it.
    pub fn new(translation: &Translation, takes_any: bool) -> Result<Self, String> {
        let mut obstacle = None;
        for device in devices(takes_any) {
            let name = device.name().unwrap_or_default().trim().escape_debug().to_string();
            match Self::on(device, &name, translation) {
                Ok(compiled) => return Ok(compiled),
                Err(cause) => _ = obstacle.get_or_insert(format!("{name} {cause}")),
            }
        }
        Err(obstacle.unwrap_or_else(|| format!("there is no {}", if takes_any { "OpenCL device" } else { "GPU" })))
    }

    fn on(device: Device, name: &str, translation: &Translation) -> Result<Self, String> {
        let &Translation { ref text, needs, item_bytes, result_bytes } = translation;
        let configs = [device.single_fp_config(), device.double_fp_config()].map(|config| config.unwrap_or(0));
        if let Some(what) =
            lack(needs, configs).or((!device.endian_little().unwrap_or(false)).then_some("our byte order"))
        {
            return Err(format!("lacks {what}"));
        }
        let failed = |error: ClError| format!("has failed: {error}");
        let context = Context::from_device(&device).map_err(failed)?;
        let options = if needs.f32_division { "-w -cl-fp32-correctly-rounded-divide-sqrt" } else { "-w" };
        let program = Program::create_and_build_from_source(&context, text, options)
            .map_err(|log| format!("cannot compile the function: {}", log.trim()))?;
        let most = Kernel::create(&program, ENTRY).and_then(|kernel| kernel.get_work_group_size(device.id()));
        let (group, units) = (GROUP.min(most.map_err(failed)?), device.max_compute_units().map_err(failed)?);
        // A GPU's unit runs many groups at once.
        let at_once = if is_gpu(&device) { device.max_work_group_size().map_err(failed)? } else { group };
        let (device_name, width, idle) = (name.to_owned(), at_once * units as usize, Default::default());
        Ok(Self { device_name, width, item_bytes, group, result_bytes, idle, program, context })
    }

    fn copy_of(&self, bytes: &[u8], flags: u64) -> Result<Option<Buffer<u8>>, ClError> {
        let (flags, start) = (flags | CL_MEM_COPY_HOST_PTR, bytes.as_ptr().cast_mut().cast());
        // SAFETY: the driver copies the bytes before it returns, and doesn't write to them.
        (!bytes.is_empty()).then(|| unsafe { Buffer::create(&self.context, flags, bytes.len(), start) }).transpose()
    }

    pub fn upload(&self, Column { values, ends, .. }: &Column) -> Result<Uploaded, ClError> {
        Ok(Uploaded([self.copy_of(values, CL_MEM_READ_ONLY)?, self.copy_of(ends, CL_MEM_READ_ONLY)?]))
    }

    fn launcher(&self) -> Result<Launcher, ClError> {
        if let Some(idle) = self.idle.lock().pop() {
            return Ok(idle);
        }
        let (queue, kernel) = (CommandQueue::create_default(&self.context, 0)?, Kernel::create(&self.program, ENTRY)?);
        Ok(Launcher { queue, kernel, launches: 0, stopped: self.copy_of(&[0; 4], CL_MEM_READ_WRITE)? })
    }

    /// Returns the kernel's output.
    ///
    /// # Safety
    /// There is a column for each of the function's parameters, of its type. It has a value for each item, or one if it is outer.
    pub unsafe fn run<'a>(
        &self,
        items: usize,
        columns: impl Iterator<Item = &'a Uploaded>,
    ) -> Result<Vec<u8>, ClError> {
        let (mut own, mut bytes) = (self.launcher()?, vec![0; items.max(1) * (self.result_bytes + 1)]);
        own.launches = own.launches.wrapping_add(1);
        let all = items.max(1).next_multiple_of(self.group);
        // SAFETY: these are the kernel's parameters. It checks each index, and writes one result and one flag for each item.
        // The read blocks, so the driver is done with its memory when it returns.
        unsafe {
            let output = Buffer::<u8>::create(&self.context, CL_MEM_WRITE_ONLY, bytes.len(), null_mut())?;
            own.kernel.set_arg(0, &(items as u32))?;
            own.kernel.set_arg(1, &own.launches)?;
            own.kernel.set_arg(2, &output.get())?;
            let set = |at, buffer: &Option<Buffer<u8>>| {
                own.kernel.set_arg(at, &buffer.as_ref().map_or(null_mut(), ClMem::get))
            };
            set(3, &own.stopped)?;
            (4..).zip(columns.flat_map(|column| &column.0)).try_for_each(|(at, buffer)| set(at, buffer))?;
            let computed = own.queue.enqueue_nd_range_kernel(own.kernel.get(), 1, null(), &all, &self.group, &[])?;
            // With the kernel in its wait list, the read fails if that does.
            own.queue.enqueue_read_buffer(&output, CL_BLOCKING, 0, &mut bytes, &[computed.get()])?;
        }
        self.idle.lock().push(own);
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_is_refused_only_for_what_the_function_needs() {
        let flushing = device::CL_FP_INF_NAN | device::CL_FP_ROUND_TO_NEAREST;
        let (exact, none) = (flushing | device::CL_FP_DENORM, Needs::default());
        assert_eq!(lack(none, [0, 0]), None);
        assert_eq!(lack(Needs { f64: true, ..none }, [exact, 0]), Some("`f64`"));
        assert_eq!(lack(Needs { f64: true, ..none }, [flushing, exact]), None);
        assert_eq!(lack(Needs { f32: true, ..none }, [flushing, exact]), Some("`f32` with subnormal numbers"));
        assert_eq!(lack(Needs { f32: true, f32_division: true, ..none }, [exact, 0]), Some("exact division of `f32`"));
    }
}
