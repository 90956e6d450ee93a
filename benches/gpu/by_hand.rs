//! The jobs as one would write them in OpenCL, with the flags that keep their bits. They check no index and no overflow.

#![allow(unsafe_code, reason = "the driver's calls are")]

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use std::ptr::null_mut;

const SOURCE: &str = "
#pragma OPENCL FP_CONTRACT OFF
typedef struct { double x, y, z; } Vector;

__kernel void forces(__global const Vector* places, __global Vector* pulls) {
    Vector at = places[get_global_id(0)], sum = {0, 0, 0};
    for (size_t other = 0; other < get_global_size(0); other++) {
        double dx = places[other].x - at.x, dy = places[other].y - at.y, dz = places[other].z - at.z;
        double square = dx * dx + dy * dy + dz * dz + 0.01, strength = 1.0 / (square * sqrt(square));
        sum.x += dx * strength; sum.y += dy * strength; sum.z += dz * strength;
    }
    pulls[get_global_id(0)] = sum;
}

__kernel void mandelbrot(__global const uint* side, __global uint* counts) {
    uint at = get_global_id(0), count = 0;
    double re = (double)(at % *side) / *side * 2.5 - 2.0, im = (double)(at / *side) / *side * 2.5 - 1.25, x = 0, y = 0;
    for (; count < 1000 && x * x + y * y <= 4.0; count++) {
        double next = x * x - y * y + re;
        y = 2.0 * x * y + im; x = next;
    }
    counts[at] = count;
}

__kernel void search(__global const ulong* salt, __global ulong* least) {
    ulong best = ULONG_MAX;
    for (ulong nonce = 0; nonce < 512; nonce++) {
        ulong hash = (get_global_id(0) << 32 | nonce) ^ *salt;
        hash = (hash ^ hash >> 30) * 0xBF58476D1CE4E5B9UL;
        hash = (hash ^ hash >> 27) * 0x94D049BB133111EBUL;
        best = min(best, hash ^ hash >> 31);
    }
    least[get_global_id(0)] = best;
}";

pub struct ByHand {
    pub device_name: String,
    queue: CommandQueue,
    program: Program,
    context: Context,
}

impl ByHand {
    pub fn new() -> Self {
        let found = [CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL].into_iter().flat_map(get_all_devices).flatten().next();
        let device = Device::new(found.expect("there is an OpenCL device"));
        let context = Context::from_device(&device).unwrap();
        let program = Program::create_and_build_from_source(&context, SOURCE, "").unwrap();
        let queue = CommandQueue::create_default(&context, 0).unwrap();
        Self { device_name: device.name().unwrap(), queue, program, context }
    }

    /// With a `group` of 0 the driver chooses its size.
    pub fn run<T, R: Copy + Default>(&self, name: &str, input: &[T], items: usize, group: usize) -> Vec<R> {
        let (kernel, mut results) = (Kernel::create(&self.program, name).unwrap(), vec![R::default(); items]);
        let flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
        // SAFETY: each kernel is given the input that it reads, and writes one result for each item.
        unsafe {
            let input =
                Buffer::<T>::create(&self.context, flags, input.len(), input.as_ptr().cast_mut().cast()).unwrap();
            let output = Buffer::<R>::create(&self.context, CL_MEM_WRITE_ONLY, items, null_mut()).unwrap();
            let mut launch = ExecuteKernel::new(&kernel);
            launch.set_arg(&input).set_arg(&output).set_global_work_size(items);
            if group > 0 {
                launch.set_local_work_size(group);
            }
            launch.enqueue_nd_range(&self.queue).unwrap();
            self.queue.enqueue_read_buffer(&output, CL_BLOCKING, 0, &mut results, &[]).unwrap();
        }
        results
    }
}
