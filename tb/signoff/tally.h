// Included ahead of a Verilated core. Naming and writing its coverage points takes seconds, so only
// the first simulation of a process names them, and they count for every simulation.
#include <deque>
#include <map>
#include <vector>

#include "verilated_cov.h"

namespace tally {
inline std::deque<uint32_t> was_hit;
inline std::map<VerilatedCovContext*, std::vector<uint32_t*>> counters;

inline void add(VerilatedCovContext* context) {
    auto total = was_hit.begin();
    for (uint32_t* count : counters[context]) *total++ |= *count != 0;
    counters.erase(context);
}
}  // namespace tally

#undef VL_COVER_INSERT
#define VL_COVER_INSERT(context, name, count, ...) \
    do { \
        auto& own = tally::counters[context]; \
        own.push_back(count); \
        if (own.size() <= tally::was_hit.size()) break; \
        (context)->_inserti(&tally::was_hit.emplace_back()); \
        (context)->_insertf(__FILE__, __LINE__); \
        (context)->_insertp("hier", name, __VA_ARGS__); \
    } while (false)
