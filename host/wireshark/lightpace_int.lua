-- P4.org INT v2.1 over TCP and UDP (filter: int), and Telemetry Report v2.0 (filter: int_report).
-- Put this file in Wireshark's personal plugin folder, or run: tshark -X lua_script:THIS_FILE
-- It uses no bitwise operators, so that it loads on Lua 5.2 as well as on 5.4.

local int = Proto("int", "In-band Network Telemetry")
local report = Proto("int_report", "Telemetry Report")

int.prefs.udp_port = Pref.uint("UDP port", 5000, "The destination port that marks INT; 0 for none")
int.prefs.dscp = Pref.uint("DSCP", 0x17, "The DSCP that marks INT; 64 for none")
int.prefs.source_only = Pref.uint("Source-only bytes", 0, "Domain data that only the source adds")
report.prefs.udp_port = Pref.uint("UDP port", 32766, "The collector's port; 0 for none")

local MD, MX = 1, 3
local BY_DSCP, BY_PORT, ENCAPSULATED = 0, 1, 2
local TCP, UDP = 6, 17
local HEADERS_BYTES = 16
local VLAN_TYPES = { [0x8100] = true, [0x88A8] = true, [0x9100] = true }

local f = {
    type = ProtoField.uint8("int.type", "Type", base.DEC, { "INT-MD", "Destination", "INT-MX" }, 0xF0),
    npt = ProtoField.uint8("int.npt", "Next protocol type", base.DEC,
        { [0] = "None", "Original UDP payload", "Original L4 header" }, 0x0C),
    length = ProtoField.uint8("int.length", "Length (words)"),
    original_dscp = ProtoField.uint8("int.original_dscp", "Original DSCP", base.HEX, nil, 0xFC),
    original_port = ProtoField.uint16("int.original_port", "Original destination port"),
    original_protocol = ProtoField.uint8("int.original_protocol", "Original IP protocol"),
    version = ProtoField.uint8("int.version", "Version", base.DEC, nil, 0xF0),
    discard = ProtoField.bool("int.discard", "D: discard at the sink", 8, nil, 0x08),
    exhausted = ProtoField.bool("int.exhausted", "E: hop count exceeded", 8, nil, 0x04),
    over_mtu = ProtoField.bool("int.over_mtu", "M: MTU exceeded", 8, nil, 0x02),
    hop_words = ProtoField.uint8("int.hop_words", "Hop ML (words)", base.DEC, nil, 0x1F),
    hops_left = ProtoField.uint8("int.hops_left", "Remaining hop count"),
    instructions = ProtoField.uint16("int.instructions", "Instructions", base.HEX),
    domain = ProtoField.uint16("int.domain", "Domain ID", base.HEX),
    domain_instructions = ProtoField.uint16("int.domain_instructions", "DS instructions", base.HEX),
    domain_flags = ProtoField.uint16("int.domain_flags", "DS flags", base.HEX),
    reserved = ProtoField.bytes("int.reserved", "Reserved"),
    domain_data = ProtoField.bytes("int.domain_data", "Domain data"),
    complement = ProtoField.uint32("int.complement", "Checksum complement", base.HEX),
}

-- By instruction bit, the fields that it asks for: name, label, bytes.
local METADATA = {
    [0] = { { "node_id", "Node ID", 4 } },
    { { "ingress_port", "Ingress port", 2 }, { "egress_port", "Egress port", 2 } },
    { { "latency", "Hop latency", 4 } },
    { { "queue_id", "Queue ID", 1 }, { "queue_depth", "Queue occupancy", 3 } },
    { { "ingress_time", "Ingress timestamp", 8 } },
    { { "egress_time", "Egress timestamp", 8 } },
    { { "ingress_interface", "Ingress interface", 4 }, { "egress_interface", "Egress interface", 4 } },
    { { "utilisation", "Egress utilisation", 4 } },
    { { "buffer_id", "Buffer ID", 1 }, { "buffer_depth", "Buffer occupancy", 3 } },
}
local INSTRUCTION_BYTES = {}
for bit = 0, 15 do
    INSTRUCTION_BYTES[bit] = METADATA[bit] and 0 or 4
    for _, field in ipairs(METADATA[bit] or {}) do
        local name, label, size = field[1], field[2], field[3]
        f[name] = ProtoField["uint" .. 8 * size]("int." .. name, label)
        INSTRUCTION_BYTES[bit] = INSTRUCTION_BYTES[bit] + size
    end
end
int.fields = f

local r = {
    version = ProtoField.uint32("int_report.version", "Version", base.DEC, nil, 0xF0000000),
    hardware_id = ProtoField.uint32("int_report.hardware_id", "hw_id", base.DEC, nil, 0x0FC00000),
    sequence = ProtoField.uint32("int_report.sequence", "Sequence", base.DEC, nil, 0x003FFFFF),
    node_id = ProtoField.uint32("int_report.node_id", "Node ID"),
    type = ProtoField.uint8("int_report.type", "Report type", base.DEC,
        { [0] = "Inner only", "INT", "IOAM" }, 0xF0),
    inner_type = ProtoField.uint8("int_report.inner_type", "Inner type", base.DEC,
        { [0] = "None", "TLV", "Domain extension", "Ethernet", "IPv4", "IPv6" }, 0x0F),
    length = ProtoField.uint8("int_report.length", "Report length (words)"),
    metadata_length = ProtoField.uint8("int_report.metadata_length", "Metadata length (words)"),
    dropped = ProtoField.bool("int_report.dropped", "D: dropped", 8, nil, 0x80),
    congested = ProtoField.bool("int_report.congested", "Q: congested queue", 8, nil, 0x40),
    tracked = ProtoField.bool("int_report.tracked", "F: tracked flow", 8, nil, 0x20),
    intermediate = ProtoField.bool("int_report.intermediate", "I: intermediate", 8, nil, 0x10),
    metadata_bits = ProtoField.uint16("int_report.metadata_bits", "Metadata bits", base.HEX),
    inner = ProtoField.bytes("int_report.inner", "Inner contents"),
}
report.fields = r

local malformed = ProtoExpert.new("int.malformed", "Malformed INT",
    expert.group.MALFORMED, expert.severity.WARN)
int.experts = { malformed }

local function add_all(tree, fields, range, names)
    for name in names:gmatch("%S+") do tree:add(fields[name], range) end
end

local function record_bytes(bitmap, first_bit, last_bit)
    local size = 0
    for bit = first_bit, last_bit do size = size + bitmap:bitfield(bit) * INSTRUCTION_BYTES[bit] end
    return size
end

-- Adds instruction bits first_bit to 8 from the start of `record`; returns the bytes used.
local function add_metadata(tree, record, bitmap, first_bit)
    local at = 0
    for bit = first_bit, 8 do
        if bitmap:bitfield(bit) == 1 then
            local size = INSTRUCTION_BYTES[bit]
            local is_unavailable = record:range(at, size):raw() == string.rep("\255", size)
            for _, field in ipairs(METADATA[bit]) do
                local item = tree:add(f[field[1]], record:range(at, field[3]))
                if is_unavailable then item:append_text(" (unavailable)") end
                at = at + field[3]
            end
        end
    end
    return at
end

local function add_hop(tree, record, bitmap, number)
    local hop = tree:add(record, "Hop " .. number)
    local at = add_metadata(hop, record, bitmap, 0)
    local reserved = record_bytes(bitmap, 9, 14)
    local stop = record:len() - 4 * bitmap:bitfield(15)
    if reserved > 0 then hop:add(f.reserved, record:range(at, reserved)) end
    at = at + reserved
    if at < stop then hop:add(f.domain_data, record:range(at, stop - at)) end
    if stop < record:len() then hop:add(f.complement, record:range(stop, 4)) end
end

-- The capture may hold less of the stack than the `length` that the shim gives.
local function add_stack(tree, stack, length, header)
    local size, bitmap = 4 * header:range(2, 1):bitfield(3, 5), header:range(4, 2)
    if size == 0 or size < record_bytes(bitmap, 0, 15) then
        tree:add_proto_expert_info(malformed, "Hop ML is too small for the instructions")
        return
    end
    local has_domain_data = header:range(6, 2):uint() > 0 and header:range(8, 2):uint() > 0
    local source_only = has_domain_data and int.prefs.source_only or 0
    local hops = math.floor(math.max(length - source_only, 0) / size)
    local whole = math.min(hops, math.floor(stack:len() / size))
    for index = 0, whole - 1 do add_hop(tree, stack:range(index * size, size), bitmap, hops - index) end
    if hops * size < stack:len() then tree:add(f.domain_data, stack:range(hops * size)) end
    tree:append_text(string.format(", %d hop%s", hops, hops == 1 and "" or "s"))
end

-- Adds the INT that starts at `at`. Returns its length, or nothing if it is cut or makes no sense.
local function add_int(tvb, at, root)
    if tvb:len() < at + HEADERS_BYTES then return end
    local shim, header = tvb(at, 4), tvb(at + 4, 12)
    local kind, npt = shim:bitfield(0, 4), shim:bitfield(4, 2)
    local size = 4 + 4 * shim:range(1, 1):uint()
    if kind ~= MD and kind ~= MX or header:range(0, 1):bitfield(0, 4) ~= 2 then return end

    local tree = root:add(int, tvb(at, math.min(size, tvb:len() - at)))
    add_all(tree, f, shim:range(0, 1), "type npt")
    tree:add(f.length, shim:range(1, 1))
    if npt == BY_DSCP then tree:add(f.original_dscp, shim:range(3, 1)) end
    if npt == BY_PORT then tree:add(f.original_port, shim:range(2, 2)) end
    if npt == ENCAPSULATED then tree:add(f.original_protocol, shim:range(3, 1)) end
    add_all(tree, f, header:range(0, 1), "version discard")
    if kind == MD then
        add_all(tree, f, header:range(0, 1), "exhausted over_mtu")
        tree:add(f.hop_words, header:range(2, 1))
        tree:add(f.hops_left, header:range(3, 1))
    end
    for index, name in ipairs({ "instructions", "domain", "domain_instructions", "domain_flags" }) do
        tree:add(f[name], header:range(2 + 2 * index, 2))
    end
    if size < HEADERS_BYTES or tvb:reported_len() < at + size then
        tree:add_proto_expert_info(malformed, "The shim's length does not fit the packet")
        return
    end
    local captured = math.min(size, tvb:len() - at)
    if captured > HEADERS_BYTES then
        local stack, length = tvb(at + HEADERS_BYTES, captured - HEADERS_BYTES), size - HEADERS_BYTES
        if kind == MD then add_stack(tree, stack, length, header) else tree:add(f.domain_data, stack) end
    end
    if captured == size then return size end
end

-- For an unfragmented TCP or UDP packet at `ip`: the payload's offset, and which marks it bears.
local function find_payload(tvb, ip)
    if tvb:len() < ip + 20 then return end
    local version, l4, protocol, dscp = tvb(ip, 1):bitfield(0, 4), nil, nil, nil
    if version == 4 and tvb(ip + 6, 2):bitfield(2, 14) == 0 then
        l4 = ip + 4 * tvb(ip, 1):bitfield(4, 4)
        protocol, dscp = tvb(ip + 9, 1):uint(), tvb(ip + 1, 1):bitfield(0, 6)
    elseif version == 6 then
        l4, protocol, dscp = ip + 40, tvb(ip + 6, 1):uint(), tvb(ip, 2):bitfield(4, 6)
    end
    if protocol ~= TCP and protocol ~= UDP or tvb:len() < l4 + 20 then return end
    local payload = l4 + (protocol == UDP and 8 or 4 * tvb(l4 + 12, 1):bitfield(0, 4))
    local by_port = protocol == UDP and tvb(l4 + 2, 2):uint() == int.prefs.udp_port
    return payload, dscp == int.prefs.dscp, by_port
end

local function find_ip(tvb)
    for at = 12, 20, 4 do
        if tvb:len() < at + 2 then return end
        local ethertype = tvb(at, 2):uint()
        if ethertype == 0x0800 or ethertype == 0x86DD then return at + 2 end
        if not VLAN_TYPES[ethertype] then return end
    end
end

-- This runs after all other dissectors: no dissector table is keyed by DSCP, and of two UDP ports
-- Wireshark tries the lower first, which may belong to another protocol.
function int.dissector(tvb, pinfo, root)
    local ip = find_ip(tvb)
    if not ip then return end
    local payload, has_dscp, has_port = find_payload(tvb, ip)
    local size = (has_dscp or has_port) and add_int(tvb, payload, root)
    if not size then return end
    pinfo.cols.protocol = "INT"
    local is_v4 = tvb(ip, 1):bitfield(0, 4) == 4
    local ip_end = is_v4 and ip + tvb(ip + 2, 2):uint() or ip + 40 + tvb(ip + 4, 2):uint()
    local inner, stop = payload + size, math.min(ip_end, tvb:len())
    if inner >= stop then return end
    local npt, segment = tvb(payload, 1):bitfield(4, 2), tvb(inner, stop - inner):tvb()
    if npt == ENCAPSULATED then
        -- The inner dissector reports its own faults, and then raises an error as well.
        local protocols = DissectorTable.get("ip.proto")
        pcall(protocols.try, protocols, tvb(payload + 3, 1):uint(), segment, pinfo, root)
    elseif tvb(ip + (is_v4 and 9 or 6), 1):uint() == UDP then
        local port = tvb(npt == BY_PORT and payload + 2 or payload - 6, 2):uint()
        if port ~= 0 and port == get_preference("lightpace.udp_port") then
            Dissector.get("lightpace"):call(segment, pinfo, root)
        end
    end
end
register_postdissector(int)

local TLV, EXTENSION, ETHERNET, IPV4, IPV6 = 1, 2, 3, 4, 5

local function add_inner(tree, inner, inner_type)
    if inner_type == TLV then
        local at = 0
        while at + 4 < inner:len() do
            local size = math.min(4 * inner:range(at + 1, 1):uint(), inner:len() - at - 4)
            local kind = EXTENSION + inner:range(at, 1):bitfield(0, 4)
            if size > 0 then add_inner(tree, inner:range(at + 4, size), kind) end
            at = at + 4 + size
        end
        return
    end
    tree:add(r.inner, inner)
    local tvb = inner:tvb()
    local ip = inner_type == ETHERNET and find_ip(tvb)
    if inner_type == IPV4 or inner_type == IPV6 then ip = 0 end
    if not ip then return end
    local payload, has_dscp, has_port = find_payload(tvb, ip)
    if has_dscp or has_port then add_int(tvb, payload, tree) end
end

local function add_report(root, whole)
    local tree = root:add(whole, "Report")
    add_all(tree, r, whole:range(0, 1), "type inner_type")
    tree:add(r.length, whole:range(1, 1))
    tree:add(r.metadata_length, whole:range(2, 1))
    add_all(tree, r, whole:range(3, 1), "dropped congested tracked intermediate")
    local kind, inner = whole:range(0, 1):bitfield(0, 4), 4
    if kind == 1 then
        local size = 4 * whole:range(2, 1):uint()
        inner = 12 + size
        if whole:len() < inner then return end
        local bitmap = whole:range(4, 2)
        tree:add(r.metadata_bits, bitmap)
        if size > 0 and size >= record_bytes(bitmap, 1, 8) then
            local own = whole:range(12, size)
            add_metadata(tree:add(own, "Reporting node"), own, bitmap, 1)
        end
    end
    if kind <= 1 and inner < whole:len() then
        add_inner(tree, whole:range(inner), whole:range(0, 1):bitfield(4, 4))
    end
end

function report.dissector(tvb, pinfo, root)
    if tvb:len() < 8 or tvb(0, 1):bitfield(0, 4) ~= 2 then return 0 end
    pinfo.cols.protocol = "INT report"
    local tree = root:add(report, tvb())
    add_all(tree, r, tvb(0, 4), "version hardware_id sequence")
    tree:add(r.node_id, tvb(4, 4))
    local at = 8
    while at + 4 <= tvb:len() do
        local words, left = tvb(at + 1, 1):uint(), tvb:len() - at
        local size = words == 0xFF and left or math.min(4 + 4 * words, left)
        add_report(tree, tvb(at, size))
        at = at + size
    end
    return tvb:len()
end

local bound_port = 0
local function bind_port()
    local ports = DissectorTable.get("udp.port")
    if bound_port ~= 0 then ports:remove(bound_port, report) end
    bound_port = report.prefs.udp_port
    if bound_port ~= 0 then ports:add(bound_port, report) end
end
report.prefs_changed = bind_port
bind_port()
