// Steps a Verilated core. Its ports are mirrored in an array of 64-bit words that Python owns.
#include <cstdint>
#include <cstring>

#include "Vtop.h"
#include "ports.h"  // INPUTS, OUTPUTS and NOW_WORD, generated for each core

namespace {

struct Core {
    VerilatedContext context;
    Vtop* top;
    uint64_t* pins;
};

// Verilator assumes that the bits above a port's width are zero.
template <typename T> void drive(T& port, const uint64_t* pin, int width) {
    port = *pin & (~uint64_t{0} >> (64 - width));
}
template <std::size_t N> void drive(VlWide<N>& port, const uint64_t* pin, int width) {
    std::memcpy(port.data(), pin, 4 * N);
    port[N - 1] &= ~uint32_t{0} >> (32 * N - width);
}
template <typename T> void sample(const T& port, uint64_t* pin, int) { *pin = port; }
template <std::size_t N> void sample(const VlWide<N>& port, uint64_t* pin, int) {
    std::memcpy(pin, port.data(), 4 * N);
}

}  // namespace

extern "C" {

Core* core_new(uint64_t* pins, int seed) {
    Core* core = new Core;
    core->context.threads(1);
    core->context.randReset(2);
    core->context.randSeed(seed);
    Verilated::threadContextp(&core->context);
    core->top = new Vtop(&core->context);
    core->pins = pins;
    core->top->clk_phase = 0;
    core->top->eval_step();  // initial values, with no clock edge
    return core;
}

void core_delete(Core* core) {
    Verilated::threadContextp(&core->context);
    delete core->top;
    delete core;
}

// One cycle. The inputs are latched, so the outputs hold what flip-flops will sample at its end.
void core_step(Core* core) {
    Vtop& top = *core->top;
    uint64_t* pins = core->pins;
#define PORT(name, word, width) drive(top.name, pins + word, width);
    INPUTS
#undef PORT
    top.clk_phase ^= 1;
    top.eval_step();
#define PORT(name, word, width) sample(top.name, pins + word, width);
    OUTPUTS
#undef PORT
    pins[0] += 1;
    pins[NOW_WORD] += 1;
}

void core_run(Core* core, uint64_t cycles) {
    while (cycles--) core_step(core);
}
}
