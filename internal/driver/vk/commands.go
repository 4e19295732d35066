package vk

import (
	"math"
	"time"
	"unsafe"
)

// A Command is a launch if it has a Pipeline, a copy if it has From, and otherwise a fill.
type Command struct {
	Pipeline *Pipeline
	Groups   [3]int
	// Constant is the launch's push constant, or the 4 bytes that a fill repeats.
	Constant uint64
	Timed    bool

	// A fill's Offset and Size are multiples of 4.
	To, From                 *Buffer
	Offset, FromOffset, Size int
}

// A Batch is a command buffer, with a queue for it. It has one caller at a time.
type Batch struct {
	device                     *Device
	queue                      *queue
	pool, buffer, fence, clock uintptr

	// What the driver is pointed to lies here, so that no call allocates.
	submit   submitInfo
	begin    commandBufferBeginInfo
	barrier  memoryBarrier
	region   bufferCopy
	constant uint64
	args     [10]uintptr
}

// NewBatch gives the device's queues out in turn.
func (d *Device) NewBatch() (_ *Batch, err error) {
	b := &Batch{device: d, queue: &d.queues[d.nextQueue.Add(1)%uint32(len(d.queues))]}
	b.submit = submitInfo{head: head{sType: structureTypeSubmitInfo}, commandBufferCount: 1, pCommandBuffers: &b.buffer}
	b.begin.sType, b.barrier.sType = structureTypeCommandBufferBeginInfo, structureTypeMemoryBarrier
	b.pool, err = create(d, api.CreateCommandPool, &commandPoolCreateInfo{head: head{sType: structureTypeCommandPoolCreateInfo}, queueFamilyIndex: d.family}, "a command pool")
	if err == nil {
		info := commandBufferAllocateInfo{head: head{sType: structureTypeCommandBufferAllocateInfo}, commandPool: b.pool, commandBufferCount: 1}
		err = api.AllocateCommandBuffers.call(d.handle, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&b.buffer))).check("creating a command buffer")
	}
	if err == nil {
		b.fence, err = create(d, api.CreateFence, &fenceCreateInfo{head: head{sType: structureTypeFenceCreateInfo}}, "a fence")
	}
	if err == nil && d.clockBits > 0 {
		b.clock, err = create(d, api.CreateQueryPool, &queryPoolCreateInfo{head: head{sType: structureTypeQueryPoolCreateInfo}, queryType: queryTypeTimestamp, queryCount: 2}, "a query pool")
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close frees a batch that is not running.
func (b *Batch) Close() {
	d := b.device.handle
	api.DestroyQueryPool.do(d, b.clock, 0)
	api.DestroyFence.do(d, b.fence, 0)
	api.DestroyCommandPool.do(d, b.pool, 0)
}

// call takes no pointer but into b, which is on the heap.
func (b *Batch) call(f function, args ...uintptr) result {
	return result(invoke(f, b.args[:copy(b.args[:], args)]))
}

func (b *Batch) write(f function, args ...uintptr) {
	b.args[0] = b.buffer
	invoke(f, b.args[:1+copy(b.args[1:], args)])
}

// Record replaces the batch's commands. Each sees what the one before it wrote, and the host sees what they all did.
func (b *Batch) Record(commands []Command) error {
	if err := b.call(api.ResetCommandPool, b.device.handle, b.pool, 0).check("resetting a command buffer"); err != nil {
		return err
	}
	if err := b.call(api.BeginCommandBuffer, b.buffer, uintptr(unsafe.Pointer(&b.begin))).check("recording commands"); err != nil {
		return err
	}
	const stages, writes = pipelineStageComputeShaderBit | pipelineStageTransferBit, accessShaderWriteBit | accessTransferWriteBit
	for i, c := range commands {
		switch {
		case c.Pipeline != nil:
			b.launch(c)
		case c.From != nil:
			b.region = bufferCopy{c.FromOffset, c.Offset, c.Size}
			b.write(api.CmdCopyBuffer, c.From.handle, c.To.handle, 1, uintptr(unsafe.Pointer(&b.region)))
		default:
			b.write(api.CmdFillBuffer, c.To.handle, uintptr(c.Offset), uintptr(c.Size), uintptr(c.Constant))
		}
		next := uintptr(stages)
		b.barrier.srcAccessMask, b.barrier.dstAccessMask = writes, writes|accessShaderReadBit|accessTransferReadBit
		if i == len(commands)-1 {
			next, b.barrier.dstAccessMask = next|pipelineStageHostBit, b.barrier.dstAccessMask|accessHostReadBit
		}
		b.write(api.CmdPipelineBarrier, stages, next, 0, 1, uintptr(unsafe.Pointer(&b.barrier)), 0, 0, 0, 0)
	}
	return b.call(api.EndCommandBuffer, b.buffer).check("recording commands")
}

func (b *Batch) launch(c Command) {
	b.constant = c.Constant
	b.write(api.CmdBindPipeline, pipelineBindPointCompute, c.Pipeline.handle)
	b.write(api.CmdPushConstants, b.device.layout, shaderStageComputeBit, 0, 8, uintptr(unsafe.Pointer(&b.constant)))
	if c.Timed && b.clock != 0 {
		b.write(api.CmdResetQueryPool, b.clock, 0, 2)
		b.write(api.CmdWriteTimestamp, pipelineStageBottomOfPipeBit, b.clock, 0)
		defer b.write(api.CmdWriteTimestamp, pipelineStageBottomOfPipeBit, b.clock, 1)
	}
	b.write(api.CmdDispatch, uintptr(c.Groups[0]), uintptr(c.Groups[1]), uintptr(c.Groups[2]))
}

// Submit starts what was last recorded. The last run must have Ended.
func (b *Batch) Submit() error {
	b.queue.Lock()
	defer b.queue.Unlock()
	return b.call(api.QueueSubmit, b.queue.handle, 1, uintptr(unsafe.Pointer(&b.submit)), b.fence).check("submitting commands")
}

// Ended reports, once, that the run is over. With wait it returns only then, or with an error.
func (b *Batch) Ended(wait bool) (bool, error) {
	patience, fence := uintptr(0), uintptr(unsafe.Pointer(&b.fence))
	if wait {
		patience = math.MaxUint
	}
	r := b.call(api.WaitForFences, b.device.handle, 1, fence, 1, patience)
	if r == timeout {
		return false, nil
	}
	if r >= 0 {
		r = b.call(api.ResetFences, b.device.handle, 1, fence)
	}
	return r >= 0, r.check("waiting for the device")
}

// Elapsed returns the time of the last Timed launch, which has ended, or 0 if the queue has no clock.
func (b *Batch) Elapsed() (time.Duration, error) {
	if b.clock == 0 {
		return 0, nil
	}
	var ticks [2]uint64
	err := api.GetQueryPoolResults.call(b.device.handle, b.clock, 0, 2, unsafe.Sizeof(ticks), uintptr(unsafe.Pointer(&ticks)), 8, queryResult64Bit|queryResultWaitBit).check("reading the device's clock")
	return max(1, time.Duration(float64((ticks[1]-ticks[0])&(1<<b.device.clockBits-1))*b.device.tick)), err
}
