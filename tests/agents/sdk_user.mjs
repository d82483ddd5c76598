// An ordinary program that uses both makers' SDKs: streamed and whole answers, and an upload.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI, { toFile } from "openai";

const question = `first-task, asked at ${new Date().toISOString()}`;

const anthropic = new Anthropic();
const request = { model: "made-up", max_tokens: 100, messages: [{ role: "user", content: question }] };
console.log(await anthropic.messages.stream(request).finalText());
console.log((await anthropic.messages.create(request)).content[0].text);

const openai = new OpenAI();
const input = [{ role: "user", content: question }];
for await (const event of await openai.responses.create({ model: "made-up", input, stream: true }))
    console.log(event.type, event.delta ?? "");
console.log((await openai.files.create({ file: await toFile(Buffer.from("a\0b"), "data"), purpose: "batch" })).id);
