package vk

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

// InstallDriver completes a sentence that starts with "install".
const InstallDriver = "your GPU's Vulkan driver (mesa-vulkan-drivers on Debian, or MoltenVK on macOS)"

// maxListed bounds the devices, and the queue families of each.
const maxListed = 64

// A Kind is where a device is.
type Kind int

// The kinds, the best first.
const (
	Discrete Kind = iota
	Integrated
	Software
)

// A Physical is what a driver says of a device.
type Physical struct {
	Name string
	// Model names the device and its driver, alike in every process.
	Model        string
	Major, Minor int
	Kind         Kind
	// Resets says that the system may reset the device, and drop its work.
	Resets bool
	// Lacks names what Open needs and the device does not have. If it is not empty, the rest may be unset.
	Lacks              []string
	Float64, Atomics64 bool
	// KeepsDenormals, KeepsSpecials and RoundsEven say what a module may demand for float32 and for float64.
	KeepsDenormals, KeepsSpecials, RoundsEven [2]bool
	// SharedHost says that memory in the place Unified is as good as any, for both sides.
	SharedHost       bool
	Memory, MaxAlloc uint64
	// Allocations bounds the buffers of one Device.
	Allocations          int64
	SharedBytes, Threads int
	Groups               [3]int

	handle         uintptr
	portable       bool
	family, queues uint32
	// tick is the nanoseconds in a step of the clock, which has clockBits.
	tick      float64
	clockBits uint32
	types     []memoryType
	heaps     []memoryHeap
}

func cText(s string) *byte { return &append([]byte(s), 0)[0] }

func goText(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}

// bind fills a struct of functions.
func bind[T any](table *T, find function, instance uintptr) error {
	for field, value := range reflect.ValueOf(table).Elem().Fields() {
		address := find.value(instance, uintptr(unsafe.Pointer(cText("vk"+field.Name))))
		if address == 0 {
			return fmt.Errorf("the Vulkan loader lacks vk%s; install one for Vulkan 1.2 or later", field.Name)
		}
		value.SetUint(uint64(address))
	}
	return nil
}

// offers reports whether an extension is in the list that enumerate writes.
func offers(name string, enumerate func(count *uint32, list *extensionProperties)) bool {
	var count uint32
	enumerate(&count, nil)
	list := make([]extensionProperties, count+1)
	enumerate(&count, &list[0])
	return slices.ContainsFunc(list, func(e extensionProperties) bool { return goText(e.extensionName[:]) == name })
}

var errNoDriver = errors.New("the Vulkan loader finds no driver with a device; install " + InstallDriver)

// instance is made once and never destroyed, since drivers keep threads and exit handlers of their own.
var instance = sync.OnceValues(func() (handle uintptr, err error) {
	find, err := openLoader()
	if err == nil {
		err = bind(&global, find, 0)
	}
	if err != nil {
		return 0, err
	}
	info := instanceCreateInfo{head: head{sType: structureTypeInstanceCreateInfo}, pApplicationInfo: &applicationInfo{head: head{sType: structureTypeApplicationInfo}, apiVersion: apiVersion12}}
	const portability = "VK_KHR_portability_enumeration" // without which the loader hides MoltenVK
	if offers(portability, func(count *uint32, list *extensionProperties) {
		global.EnumerateInstanceExtensionProperties.do(0, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(list)))
	}) {
		info.flags, info.enabledExtensionCount, info.ppEnabledExtensionNames = instanceCreateEnumeratePortabilityBitKHR, 1, new(cText(portability))
	}
	r := global.CreateInstance.call(uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&handle)))
	if r == errorIncompatibleDriver {
		return 0, errNoDriver
	} else if err := r.check("starting Vulkan"); err != nil {
		return 0, err
	}
	return handle, bind(&api, find, handle)
})

// List returns every device of every driver, or says what to install.
func List() (found []*Physical, err error) {
	handle, err := instance()
	if err != nil {
		return nil, err
	}
	var handles [maxListed]uintptr
	count := uint32(maxListed)
	if api.EnumeratePhysicalDevices.call(handle, uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&handles))) < 0 || count == 0 {
		return nil, errNoDriver
	}
	for _, h := range handles[:count] {
		found = append(found, describe(h))
	}
	return found, nil
}

// features is a chain of the structs that hold what Granary uses.
type features struct {
	core physicalDeviceFeatures2
	v11  physicalDeviceVulkan11Features
	v12  physicalDeviceVulkan12Features
}

func newFeatures() *features {
	f := new(features)
	f.core.head = head{structureTypePhysicalDeviceFeatures2, unsafe.Pointer(&f.v11)}
	f.v11.head = head{structureTypePhysicalDeviceVulkan11Features, unsafe.Pointer(&f.v12)}
	f.v12.sType = structureTypePhysicalDeviceVulkan12Features
	return f
}

type need struct {
	name string
	flag *uint32
}

func (f *features) needs() []need {
	return []need{
		{"64-bit integers", &f.core.features.shaderInt64}, {"buffer addresses", &f.v12.bufferDeviceAddress},
		{"8-bit storage", &f.v12.storageBuffer8BitAccess}, {"16-bit storage", &f.v11.storageBuffer16BitAccess},
	}
}

const portabilitySubset = "VK_KHR_portability_subset"

func describe(handle uintptr) *Physical {
	var all physicalDeviceProperties2
	props := &all.properties
	api.GetPhysicalDeviceProperties.do(handle, uintptr(unsafe.Pointer(props)))
	p := &Physical{handle: handle, Name: goText(props.deviceName[:]), Major: int(props.apiVersion >> 22 & 0x7f), Minor: int(props.apiVersion >> 12 & 0x3ff), Kind: Software}
	p.Model = fmt.Sprintf("%q %x:%x %x %x", p.Name, props.vendorID, props.deviceID, props.driverVersion, props.pipelineCacheUUID)
	switch props.deviceType {
	case physicalDeviceTypeDiscreteGPU, physicalDeviceTypeVirtualGPU:
		p.Kind = Discrete
	case physicalDeviceTypeIntegratedGPU:
		p.Kind = Integrated
	}
	if p.Resets = p.Kind != Software; props.apiVersion < apiVersion12 {
		p.Lacks = []string{"Vulkan 1.2"}
		return p
	}
	floats := &physicalDeviceFloatControlsProperties{head: head{sType: structureTypePhysicalDeviceFloatControlsProperties}}
	sizes := &physicalDeviceMaintenance3Properties{head: head{structureTypePhysicalDeviceMaintenance3Properties, unsafe.Pointer(floats)}}
	all.head = head{structureTypePhysicalDeviceProperties2, unsafe.Pointer(sizes)}
	api.GetPhysicalDeviceProperties2.do(handle, uintptr(unsafe.Pointer(&all)))
	f := newFeatures()
	api.GetPhysicalDeviceFeatures2.do(handle, uintptr(unsafe.Pointer(f)))
	p.Float64, p.Atomics64 = f.core.features.shaderFloat64 != 0, f.v12.shaderBufferInt64Atomics&f.v12.shaderSharedInt64Atomics != 0
	// Where all widths must be told the same, either both are or neither is.
	widths := func(independence, single, double uint32) [2]bool {
		if independence == shaderFloatControlsIndependenceNone && p.Float64 {
			single, double = single&double, single&double
		}
		return [2]bool{single != 0, double != 0}
	}
	p.KeepsDenormals = widths(floats.denormBehaviorIndependence, floats.shaderDenormPreserveFloat32, floats.shaderDenormPreserveFloat64)
	p.RoundsEven = widths(floats.roundingModeIndependence, floats.shaderRoundingModeRTEFloat32, floats.shaderRoundingModeRTEFloat64)
	p.KeepsSpecials = widths(0, floats.shaderSignedZeroInfNanPreserveFloat32, floats.shaderSignedZeroInfNanPreserveFloat64)
	limits := &props.limits
	p.MaxAlloc, p.SharedBytes, p.tick = sizes.maxMemoryAllocationSize, int(limits.maxComputeSharedMemorySize), float64(limits.timestampPeriod)
	p.Allocations = int64(limits.maxMemoryAllocationCount)
	p.Threads = int(min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]))
	for axis, n := range limits.maxComputeWorkGroupCount {
		p.Groups[axis] = int(min(n, 1<<31-1))
	}

	for _, n := range f.needs() {
		if *n.flag == 0 {
			p.Lacks = append(p.Lacks, n.name)
		}
	}
	p.portable = offers(portabilitySubset, func(count *uint32, list *extensionProperties) {
		api.EnumerateDeviceExtensionProperties.do(handle, 0, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(list)))
	})
	p.findQueues()
	p.findMemory()
	return p
}

// findQueues takes the family that has the most for computing.
func (p *Physical) findQueues() {
	var families [maxListed]queueFamilyProperties
	count := uint32(maxListed)
	api.GetPhysicalDeviceQueueFamilyProperties.do(p.handle, uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&families)))
	for i, family := range families[:count] {
		if family.queueFlags&queueComputeBit != 0 && family.queueCount > p.queues {
			p.family, p.queues, p.clockBits = uint32(i), family.queueCount, family.timestampValidBits
		}
	}
	if p.queues == 0 {
		p.Lacks = append(p.Lacks, "a queue for computing")
	}
}

func (p *Physical) findMemory() {
	var m physicalDeviceMemoryProperties
	api.GetPhysicalDeviceMemoryProperties.do(p.handle, uintptr(unsafe.Pointer(&m)))
	p.types, p.heaps = m.memoryTypes[:m.memoryTypeCount], m.memoryHeaps[:m.memoryHeapCount]
	for _, heap := range p.heaps {
		if heap.flags&memoryHeapDeviceLocalBit != 0 {
			p.Memory = max(p.Memory, heap.size)
		}
	}
	p.SharedHost = p.Kind != Discrete && p.memoryType(^uint32(0), placeFlags[Unified][0]) >= 0
}

// memoryType returns the first of those allowed that has the flags, or -1. Vulkan lists the plainest first.
func (p *Physical) memoryType(allowed, flags uint32) int {
	for i, t := range p.types {
		if allowed>>i&1 != 0 && t.propertyFlags&flags == flags {
			return i
		}
	}
	return -1
}
