package vk

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/gpu"
)

// maxQueues bounds what one Device takes of the hardware's.
const maxQueues = 8

// A Device is an open Physical. Its methods may be called at once.
type Device struct {
	*Physical
	handle, layout uintptr
	queues         []queue
	nextQueue      atomic.Uint32
}

type queue struct {
	sync.Mutex
	handle uintptr
}

// create calls one of the functions that take a device, a description and an allocator, and give a handle.
func create[T any](d *Device, f function, info *T, what string) (handle uintptr, err error) {
	if err := f.call(d.handle, uintptr(unsafe.Pointer(info)), 0, uintptr(unsafe.Pointer(&handle))).check("creating " + what); err != nil {
		return 0, err
	}
	return handle, nil
}

func truth(b bool) uint32 {
	if b {
		return 1
	}
	return 0
}

// Open needs a device that lacks nothing.
func (p *Physical) Open() (*Device, error) {
	d, f := &Device{Physical: p, queues: make([]queue, min(p.queues, maxQueues))}, newFeatures()
	for _, n := range f.needs() {
		*n.flag = 1
	}
	f.core.features.shaderFloat64, f.v12.shaderBufferInt64Atomics, f.v12.shaderSharedInt64Atomics = truth(p.Float64), truth(p.Atomics64), truth(p.Atomics64)
	info := deviceCreateInfo{
		head: head{structureTypeDeviceCreateInfo, unsafe.Pointer(f)}, queueCreateInfoCount: 1,
		pQueueCreateInfos: &deviceQueueCreateInfo{
			head: head{sType: structureTypeDeviceQueueCreateInfo}, queueFamilyIndex: p.family, queueCount: uint32(len(d.queues)), pQueuePriorities: &new([maxQueues]float32)[0],
		},
		enabledExtensionCount: truth(p.portable), ppEnabledExtensionNames: new(cText(portabilitySubset)),
	}
	err := api.CreateDevice.call(p.handle, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&d.handle))).check("opening " + p.Name)
	if err != nil {
		return nil, err
	}
	for i := range d.queues {
		api.GetDeviceQueue.do(d.handle, uintptr(p.family), uintptr(i), uintptr(unsafe.Pointer(&d.queues[i].handle)))
	}
	if d.layout, err = create(d, api.CreatePipelineLayout, &pipelineLayoutCreateInfo{
		head: head{sType: structureTypePipelineLayoutCreateInfo}, pushConstantRangeCount: 1, pPushConstantRanges: &pushConstantRange{stageFlags: shaderStageComputeBit, size: 8},
	}, "a pipeline layout"); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close follows that of all that the device has made.
func (d *Device) Close() {
	api.DestroyPipelineLayout.do(d.handle, d.layout, 0)
	api.DestroyDevice.do(d.handle, 0)
}

// A Place is where a buffer lies. The host can reach all but OnDevice.
type Place int

// The places.
const (
	OnDevice Place = iota
	OnHost
	// Inbox is for a little that the host only writes, and the device reads often.
	Inbox
	// Unified needs Physical.SharedHost.
	Unified
)

const reachable = memoryPropertyHostVisibleBit | memoryPropertyHostCoherentBit

// placeFlags are tried in order.
var placeFlags = [...][]uint32{
	OnDevice: {memoryPropertyDeviceLocalBit},
	OnHost:   {reachable | memoryPropertyHostCachedBit, reachable},
	Inbox:    {reachable | memoryPropertyDeviceLocalBit, reachable},
	Unified:  {reachable | memoryPropertyDeviceLocalBit | memoryPropertyHostCachedBit},
}

// A Buffer has an allocation to itself.
type Buffer struct {
	// Address is where shaders find it, and Host where the host does, if it can.
	Address uintptr
	Host    []byte

	handle, memory uintptr
}

// Alloc returns size bytes, at least 1, with any contents.
func (d *Device) Alloc(size int, place Place) (_ *Buffer, err error) {
	if uint64(size) > d.MaxAlloc {
		return nil, fmt.Errorf("%w: %s takes at most %d bytes in one allocation, not %d; split the data", gpu.ErrOutOfMemory, d.Name, d.MaxAlloc, size)
	}
	b := new(Buffer)
	defer func() {
		if err != nil {
			d.Free(b)
		}
	}()
	const usage = bufferUsageTransferSrcBit | bufferUsageTransferDstBit | bufferUsageStorageBufferBit | bufferUsageShaderDeviceAddressBit
	if b.handle, err = create(d, api.CreateBuffer, &bufferCreateInfo{head: head{sType: structureTypeBufferCreateInfo}, size: uint64(size), usage: usage}, "a buffer"); err != nil {
		return nil, err
	}
	var needs memoryRequirements
	api.GetBufferMemoryRequirements.do(d.handle, b.handle, uintptr(unsafe.Pointer(&needs)))
	flags := &memoryAllocateFlagsInfo{head: head{sType: structureTypeMemoryAllocateFlagsInfo}, flags: memoryAllocateDeviceAddressBit}
	err = fmt.Errorf("%w: %s has no such memory for buffers", errors.ErrUnsupported, d.Name)
	for _, properties := range placeFlags[place] {
		if index := d.memoryType(needs.memoryTypeBits, properties); index >= 0 && err != nil {
			info := &memoryAllocateInfo{head{structureTypeMemoryAllocateInfo, unsafe.Pointer(flags)}, needs.size, uint32(index)}
			b.memory, err = create(d, api.AllocateMemory, info, fmt.Sprint(size, " bytes of memory"))
		}
	}
	if err == nil {
		err = api.BindBufferMemory.call(d.handle, b.handle, b.memory, 0).check("binding memory")
	}
	var host *byte
	if err == nil && place != OnDevice {
		if err = api.MapMemory.call(d.handle, b.memory, 0, uintptr(size), 0, uintptr(unsafe.Pointer(&host))).check("mapping memory"); err == nil {
			b.Host = unsafe.Slice(host, size)
		}
	}
	if err != nil {
		return nil, err
	}
	b.Address = api.GetBufferDeviceAddress.value(d.handle, uintptr(unsafe.Pointer(&bufferDeviceAddressInfo{head{sType: structureTypeBufferDeviceAddressInfo}, b.handle})))
	return b, nil
}

// Free passes over nil.
func (d *Device) Free(b *Buffer) {
	if b != nil {
		api.DestroyBuffer.do(d.handle, b.handle, 0)
		api.FreeMemory.do(d.handle, b.memory, 0)
	}
}
