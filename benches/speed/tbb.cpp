// usage: tbb ITEMS STEPS VARIES TOKENS. Prints the checksum, the seconds taken and the rise in peak memory in kB.
// The work is that of work.rs.
#include <oneapi/tbb/parallel_pipeline.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

using namespace oneapi::tbb;

static uint64_t work(uint64_t item, uint64_t steps, bool varies) {
    const uint64_t odd = 0x9E3779B97F4A7C15, factors[] = {1, 1, 10, 100}, mixed = item * odd;
    if (varies) steps *= factors[(mixed << 29 | mixed >> 35) * odd >> 62];
    for (uint64_t step = 0; step < steps; ++step) item = (item ^ item >> 29) * odd;
    return item;
}

static uint64_t pipeline(uint64_t items, uint64_t steps, bool varies, size_t tokens) {
    uint64_t next = 0, sum = 0;
    auto source = [&](flow_control& control) {
        if (next == items) control.stop();
        return next++;
    };
    parallel_pipeline(
        tokens,
        make_filter<void, uint64_t>(filter_mode::serial_in_order, source) &
            make_filter<uint64_t, uint64_t>(filter_mode::parallel, [=](uint64_t item) { return work(item, steps, varies); }) &
            make_filter<uint64_t, void>(filter_mode::serial_in_order, [&](uint64_t result) { sum = sum * 31 + result; }));
    return sum;
}

// Unlike getrusage's, this peak doesn't include that of the process which started the program.
static double peak_kilobytes() {
    std::ifstream status("/proc/self/status");
    std::string word;
    double kibibytes = 0;
    while (status >> word && word != "VmHWM:") {}
    status >> kibibytes;
    return kibibytes * 1.024;
}

int main(int, char** argv) {
    auto arg = [&](int at) { return std::strtoull(argv[at], nullptr, 10); };
    double before = peak_kilobytes();
    pipeline(1000, 1000, false, arg(4));  // starts the thread pool
    auto start = std::chrono::steady_clock::now();
    unsigned long long sum = pipeline(arg(1), arg(2), arg(3), arg(4));
    double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    std::printf("%llu %.9f %.0f\n", sum, seconds, peak_kilobytes() - before);
}
